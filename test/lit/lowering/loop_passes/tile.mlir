// RUN: ms-opt "%s" -p 'to-loop,loop-tile{bits=256 registers=16 l2_bytes=1048576}' | filecheck "%s"

// CHECK-LABEL: @a_transposed_operand_is_packed
// CHECK: %[[PANELS:.*]] = loop.alloc : memref<6x512x16xf32>
// CHECK: loop.parallel {{.*}} unroll [{{.*}}6{{.*}}] lanes 16
// CHECK: loop.load %[[PANELS]]
func.func @a_transposed_operand_is_packed(%a: tensor<600x512xf32>, %b: tensor<96x512xf32>) -> tensor<600x96xf32> {
  %y = ge.MatMul(x1 = %a, x2 = %b) {transpose_x2 = true} : tensor<600x96xf32>
  func.return %y : tensor<600x96xf32>
}

// CHECK-LABEL: @one_row_takes_dot_products
// CHECK-NOT: loop.alloc
// CHECK: loop.reduce add {{.*}} lanes 8
func.func @one_row_takes_dot_products(%a: tensor<1x512xf32>, %b: tensor<96x512xf32>) -> tensor<1x96xf32> {
  %y = ge.MatMul(x1 = %a, x2 = %b) {transpose_x2 = true} : tensor<1x96xf32>
  func.return %y : tensor<1x96xf32>
}

// CHECK-LABEL: @without_reuse_there_is_no_tile
// CHECK-NOT: {{unroll|lanes}}
func.func @without_reuse_there_is_no_tile(%a: tensor<8x64xf32>, %b: tensor<8x64xf32>) -> tensor<8xf32> {
  %y = ge.Contract(x1 = %a, x2 = %b) {equation = "ik,ik->i"} : tensor<8xf32>
  func.return %y : tensor<8xf32>
}
