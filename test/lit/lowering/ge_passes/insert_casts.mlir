// RUN: ms-opt "%s" -p ge-insert-casts --split-input-file --verify-diagnostics | filecheck "%s"

// CHECK-LABEL: @promoted
// CHECK: %[[NUMBER:.*]] = ge.Cast(x = %more) {dst_type = 0}
// CHECK-NEXT: ge.AddN(x = [%[[NUMBER]], %x, %[[NUMBER]]])
func.func @promoted(%x: tensor<2xf32>) -> tensor<2xf32> {
  %more = ge.Greater(x1 = %x, x2 = %x) : tensor<2xi1>
  %y = ge.AddN(x = [%more, %x, %more]) {N = 3} : tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @widened
// CHECK-NEXT: ge.Cast(x = %n) {dst_type = 0}
func.func @widened(%n: tensor<2xi32>) -> tensor<2xf32> {
  %y = ge.SoftmaxV2(x = %n) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @right_already
// CHECK-NEXT: ge.Add(x1 = %n, x2 = %n)
func.func @right_already(%n: tensor<2xi8>) -> tensor<2xi8> {
  %y = ge.Add(x1 = %n, x2 = %n) : tensor<2xi8>
  func.return %y : tensor<2xi8>
}

// -----

func.func @never_narrowed(%x: tensor<2xf32>) -> tensor<2xi32> {
  // expected-error @+1 {{BitwiseAnd does not take Float32}}
  %y = ge.BitwiseAnd(x1 = %x, x2 = %x) : tensor<2xi32>
  func.return %y : tensor<2xi32>
}
