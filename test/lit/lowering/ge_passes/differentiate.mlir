// RUN: ms-opt "%s" -p ge-differentiate | filecheck "%s"

// CHECK-LABEL: @chain_rule
// CHECK: %[[COSINE:.*]] = ge.Cos(x = %x)
// CHECK: %[[DX:.*]] = ge.Mul(x1 = %dy, x2 = %[[COSINE]])
// CHECK: func.return %[[DX]]
func.func @chain_rule(%x: tensor<2xf32>, %dy: tensor<2xf32>) -> tensor<2xf32> {
  %w = ge.Watch(x = %x) : tensor<2xf32>
  %y = ge.Sin(x = %w) : tensor<2xf32>
  %dx = ge.Gradient(y = [%y], dy = [%dy], x = [%w]) : tensor<2xf32>
  func.return %dx : tensor<2xf32>
}

// CHECK-LABEL: @nothing_passes_stop_gradient
// CHECK: %[[ZERO:.*]] = ge.Const() {value = dense<0.0>
// CHECK: func.return %[[ZERO]]
func.func @nothing_passes_stop_gradient(%x: tensor<f32>, %dy: tensor<f32>) -> tensor<f32> {
  %y = ge.StopGradient(x = %x) : tensor<f32>
  %dx = ge.Gradient(y = [%y], dy = [%dy], x = [%x]) : tensor<f32>
  func.return %dx : tensor<f32>
}

// CHECK-LABEL: @a_composite_off_the_gradient_path_stays
// CHECK-NEXT: %[[PRODUCT:.*]] = ge.MatMul(x1 = %c, x2 = %c)
// CHECK: ge.Mul(x1 = %dy, x2 = %[[PRODUCT]])
func.func @a_composite_off_the_gradient_path_stays(%x: tensor<2x2xf32>, %c: tensor<2x2xf32>, %dy: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %product = ge.MatMul(x1 = %c, x2 = %c) : tensor<2x2xf32>
  %y = ge.Mul(x1 = %x, x2 = %product) : tensor<2x2xf32>
  %dx = ge.Gradient(y = [%y], dy = [%dy], x = [%x]) : tensor<2x2xf32>
  func.return %dx : tensor<2x2xf32>
}

// CHECK-LABEL: @rematerialising_a_branch_does_not_repeat_its_effects
// CHECK: ge.Print
// CHECK: scf.if
// CHECK-NOT: ge.Print
// CHECK: ge.Cos(x = %x)
func.func @rematerialising_a_branch_does_not_repeat_its_effects(%c: tensor<i1>, %x: tensor<f32>, %dy: tensor<f32>) -> tensor<f32> {
  %flag = tensor.extract %c[] : tensor<i1>
  %y = scf.if %flag -> (tensor<f32>) {
    ge.Print() {format = "once"}
    %sine = ge.Sin(x = %x) : tensor<f32>
    scf.yield %sine : tensor<f32>
  } else {
    scf.yield %x : tensor<f32>
  }
  %dx = ge.Gradient(y = [%y], dy = [%dy], x = [%x]) : tensor<f32>
  func.return %dx : tensor<f32>
}
