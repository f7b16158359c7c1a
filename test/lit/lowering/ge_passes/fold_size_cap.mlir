// RUN: ms-opt "%s" -p 'ge-fold-constants{largest=2},ge-dce' | filecheck "%s"

// CHECK-LABEL: @main
// CHECK: ge.Const() {value = dense<[3, 5]>
// CHECK-NEXT: ge.Neg(x = %three)
func.func @main(%x: tensor<3x5xf32>) -> (tensor<2xi32>, tensor<3xi32>) {
  %three = ge.Const() {value = dense<[1, 2, 3]> : tensor<3xi32>} : tensor<3xi32>
  %small = ge.Shape(x = %x) : tensor<2xi32>
  %large = ge.Neg(x = %three) : tensor<3xi32>
  func.return %small, %large : tensor<2xi32>, tensor<3xi32>
}
