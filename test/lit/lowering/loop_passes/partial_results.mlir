// RUN: ms-opt "%s" -p to-loop,loop-partial-results | filecheck "%s"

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
