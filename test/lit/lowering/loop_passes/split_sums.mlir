// RUN: ms-opt "%s" -p to-loop,loop-split-sums | filecheck "%s"

// CHECK-LABEL: @a_long_sum
// CHECK: %[[REST:.*]] = loop.reduce add (%{{.*}}) in [232]
// CHECK: %[[BLOCKS:.*]] = loop.reduce add (%{{.*}}) in [3]
// CHECK-NEXT: loop.reduce add (%{{.*}}) in [256]
// CHECK: loop.add %[[BLOCKS]], %[[REST]]
func.func @a_long_sum(%x: tensor<1000xf32>) -> tensor<f32> {
  %axis = ge.Const() {value = dense<0> : tensor<i32>} : tensor<i32>
  %y = ge.ReduceSum(x = %x, axes = %axis) : tensor<f32>
  func.return %y : tensor<f32>
}

// CHECK-LABEL: @integers_are_exact_already
// CHECK: loop.reduce add (%{{.*}}) in [1000]
func.func @integers_are_exact_already(%x: tensor<1000xi32>) -> tensor<i32> {
  %axis = ge.Const() {value = dense<0> : tensor<i32>} : tensor<i32>
  %y = ge.ReduceSum(x = %x, axes = %axis) : tensor<i32>
  func.return %y : tensor<i32>
}
