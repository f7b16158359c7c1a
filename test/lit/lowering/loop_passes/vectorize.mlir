// RUN: ms-opt "%s" -p 'to-loop,loop-vectorize{bits=256 registers=16}' | filecheck "%s"

// CHECK-LABEL: @rows_are_summed_along_their_length
// CHECK: loop.parallel (%{{.*}}) in [100] {
// CHECK: loop.reduce add (%{{.*}}) in [200] lanes 32
func.func @rows_are_summed_along_their_length(%x: tensor<100x200xf32>) -> tensor<100xf32> {
  %axis = ge.Const() {value = dense<1> : tensor<i32>} : tensor<i32>
  %y = ge.ReduceSum(x = %x, axes = %axis) : tensor<100xf32>
  func.return %y : tensor<100xf32>
}

// CHECK-LABEL: @columns_are_summed_side_by_side
// CHECK: loop.parallel (%{{.*}}) in [200] lanes 32
// CHECK: loop.reduce add (%{{.*}}) in [100] : f32
func.func @columns_are_summed_side_by_side(%x: tensor<100x200xf32>) -> tensor<200xf32> {
  %axis = ge.Const() {value = dense<0> : tensor<i32>} : tensor<i32>
  %y = ge.ReduceSum(x = %x, axes = %axis) : tensor<200xf32>
  func.return %y : tensor<200xf32>
}

// CHECK-LABEL: @a_scalar_gets_no_lanes
// CHECK-NOT: lanes
func.func @a_scalar_gets_no_lanes(%x: tensor<f32>) -> tensor<f32> {
  %y = ge.Exp(x = %x) : tensor<f32>
  func.return %y : tensor<f32>
}
