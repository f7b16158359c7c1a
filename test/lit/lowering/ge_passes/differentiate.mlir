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
