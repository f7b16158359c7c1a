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

// CHECK-LABEL: @a_gathered_row_is_copied_several_registers_at_a_time
// CHECK: loop.parallel (%{{.*}}) in [50, 256] lanes 32
// CHECK: loop.parallel (%{{.*}}) in [50, 40] lanes 8
func.func @a_gathered_row_is_copied_several_registers_at_a_time(
    %wide: tensor<100x256xf32>, %narrow: tensor<100x40xf32>, %rows: tensor<50x1xi64>
) -> (tensor<50x256xf32>, tensor<50x40xf32>) {
  %y = ge.GatherNd(x = %wide, indices = %rows) : tensor<50x256xf32>
  %z = ge.GatherNd(x = %narrow, indices = %rows) : tensor<50x40xf32>
  func.return %y, %z : tensor<50x256xf32>, tensor<50x40xf32>
}
