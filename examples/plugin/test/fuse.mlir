// RUN: ms-opt %s -p fuse-softplus | filecheck %s
// RUN: ms-opt %s -p fuse-softplus,to-ge | filecheck %s --check-prefix=GRADIENT
// RUN: ms-opt %s -p 'fuse-softplus{debug=true}' 2>&1 | filecheck %s --check-prefix=WHY

// The operands of Mul and Add are in the opposite order to the pattern's.
// CHECK-LABEL: func.func @slope(
// CHECK:       %[[W:.*]] = ge.Watch
// CHECK-NEXT:  %[[Y:.*]] = ge.StableSoftplus(x = %[[W]]) {beta = 2.0}
// CHECK-NEXT:  ge.Gradient(y = [%[[Y]]]
// GRADIENT-LABEL: func.func @slope(
// GRADIENT-NOT:   ge.Exp
// GRADIENT:       ge.Sigmoid
func.func @slope(%x: tensor<4xf32>, %dy: tensor<4xf32>) -> tensor<4xf32> {
  %one = ge.Const() {value = dense<1.0> : tensor<f32>} : tensor<f32>
  %two = ge.Const() {value = dense<2.0> : tensor<f32>} : tensor<f32>
  %w = ge.Watch(x = %x) : tensor<4xf32>
  %scaled = ge.Mul(x1 = %w, x2 = %two) : tensor<4xf32>
  %exp = ge.Exp(x = %scaled) : tensor<4xf32>
  %sum = ge.Add(x1 = %exp, x2 = %one) : tensor<4xf32>
  %log = ge.Log(x = %sum) : tensor<4xf32>
  // WHY: fuse.mlir:[[# @LINE + 1]]:{{.*}} remark: fuse_softplus matches ge.RealDiv
  %y = ge.RealDiv(x1 = %log, x2 = %two) : tensor<4xf32>
  %dx = ge.Gradient(y = [%y], dy = [%dy], x = [%w]) : tensor<4xf32>
  func.return %dx : tensor<4xf32>
}

// CHECK-LABEL: func.func @another_base(
// CHECK-NOT:   ge.StableSoftplus
// WHY: does not match ge.RealDiv: the pattern has base = -1.0 where the ge.Exp has 10.0
func.func @another_base(%x: tensor<4xf32>) -> tensor<4xf32> {
  %one = ge.Const() {value = dense<1.0> : tensor<f32>} : tensor<f32>
  %two = ge.Const() {value = dense<2.0> : tensor<f32>} : tensor<f32>
  %scaled = ge.Mul(x1 = %x, x2 = %two) : tensor<4xf32>
  %exp = ge.Exp(x = %scaled) {base = 10.0} : tensor<4xf32>
  %sum = ge.Add(x1 = %exp, x2 = %one) : tensor<4xf32>
  %log = ge.Log(x = %sum) : tensor<4xf32>
  %y = ge.RealDiv(x1 = %log, x2 = %two) : tensor<4xf32>
  func.return %y : tensor<4xf32>
}
