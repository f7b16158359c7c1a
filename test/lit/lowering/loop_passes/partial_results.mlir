// RUN: ms-opt "%s" -p 'to-loop,loop-partial-results{l2_bytes=1048576}' | filecheck "%s"

// CHECK-LABEL: @a_long_reduction
// CHECK: %[[PARTS:.*]] = loop.alloc : memref<16xf32>
// CHECK: loop.reduce max (%{{.*}}) in [100000]
// CHECK: loop.reduce max (%{{.*}}) in [16]
// CHECK-NEXT: loop.load %[[PARTS]]
func.func @a_long_reduction(%x: tensor<1600000xf32>) -> tensor<f32> {
  %axis = ge.Const() {value = dense<0> : tensor<i32>} : tensor<i32>
  %y = ge.ReduceMax(x = %x, axes = %axis) : tensor<f32>
  func.return %y : tensor<f32>
}

// CHECK-LABEL: @many_rows_can_be_shared_as_they_are
// CHECK-NOT: loop.alloc
func.func @many_rows_can_be_shared_as_they_are(%x: tensor<1000x5000xf32>) -> tensor<1000xf32> {
  %axis = ge.Const() {value = dense<1> : tensor<i32>} : tensor<i32>
  %y = ge.ReduceMax(x = %x, axes = %axis) : tensor<1000xf32>
  func.return %y : tensor<1000xf32>
}

// CHECK-LABEL: @a_deep_product_runs_in_blocks_that_stay_in_cache
// CHECK: %[[PARTS:.*]] = loop.alloc : memref<4x48x64xf32>
// CHECK: loop.reduce add (%{{.*}}) in [1024]
// CHECK: loop.reduce add (%{{.*}}) in [4]
// CHECK-NEXT: loop.load %[[PARTS]]
func.func @a_deep_product_runs_in_blocks_that_stay_in_cache(%a: tensor<48x4096xf32>, %b: tensor<4096x64xf32>) -> tensor<48x64xf32> {
  %y = ge.MatMul(x1 = %a, x2 = %b) : tensor<48x64xf32>
  func.return %y : tensor<48x64xf32>
}

// CHECK-LABEL: @a_panel_that_is_used_once_needs_no_cache
// CHECK-NOT: loop.alloc
func.func @a_panel_that_is_used_once_needs_no_cache(%a: tensor<2x4096xf32>, %b: tensor<4096x640xf32>) -> tensor<2x640xf32> {
  %y = ge.MatMul(x1 = %a, x2 = %b) : tensor<2x640xf32>
  func.return %y : tensor<2x640xf32>
}

// CHECK-LABEL: @columns_of_a_large_matrix
// CHECK: loop.parallel ({{.*}}) in [256, 2048] {
// CHECK-NEXT: loop.reduce add ({{.*}}) in [16] : f32
func.func @columns_of_a_large_matrix(%x: memref<4096x2048xf32>, %y: memref<2048xf32> {loop.result}) {
  loop.parallel (%j) in [2048] {
    %sum = loop.reduce add (%i) in [4096] : f32 {
      %term = loop.load %x[%i, %j] : f32
      loop.yield %term
    }
    loop.store %sum, %y[%j]
  }
  func.return
}
