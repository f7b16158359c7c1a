// RUN: ms-opt "%s" -p convert-ge-to-loop,loop-hoist | filecheck "%s"

// CHECK-LABEL: @work_on_weights_alone
// CHECK: loop.once
// CHECK: loop.exp
// CHECK: loop.reduce
func.func @work_on_weights_alone(%x: tensor<4x4xf32>, %w: tensor<4x4xf32> {ge.weight = "w"}) -> tensor<4x4xf32> {
  %e = ge.Exp(x = %w) : tensor<4x4xf32>
  %y = ge.MatMul(x1 = %x, x2 = %e) : tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @a_weight_that_every_call_changes
// CHECK-NOT: loop.once
func.func @a_weight_that_every_call_changes(%x: tensor<4x4xf32>, %w: tensor<4x4xf32> {ge.weight = "w"}) -> (tensor<4x4xf32> {ge.weight = "w"}) {
  %e = ge.Exp(x = %w) : tensor<4x4xf32>
  %y = ge.MatMul(x1 = %x, x2 = %e) : tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}
