// RUN: ms-opt %s -p poly-combine | filecheck %s

// CHECK-LABEL: func.func @one_value(
// CHECK-SAME: %[[X:.*]]: tensor<4xf32>) -> tensor<4xf32> {
// CHECK-NEXT:   %[[Y:.*]] = poly.eval %[[X]] [1.500000e+00, 2.000000e+00, 3.000000e+00] : tensor<4xf32> -> tensor<4xf32>
// CHECK-NEXT:   func.return %[[Y]] : tensor<4xf32>
// CHECK-NEXT: }
func.func @one_value(%x: tensor<4xf32>) -> tensor<4xf32> {
  %p = poly.eval %x [1.0, 2.0] : tensor<4xf32> -> tensor<4xf32>
  %q = poly.eval %x [0.5, 0.0, 3.0] : tensor<4xf32> -> tensor<4xf32>
  %y = ge.Add(x1 = %p, x2 = %q) : tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// CHECK-LABEL: func.func @two_values(
// CHECK-SAME: %[[X:.*]]: tensor<4xf32>, %[[Z:.*]]: tensor<4xf32>) -> tensor<4xf32> {
// CHECK-NEXT:   %[[P:.*]] = poly.eval %[[X]] [1.000000e+00, 2.000000e+00] : tensor<4xf32> -> tensor<4xf32>
// CHECK-NEXT:   %[[Q:.*]] = poly.eval %[[Z]] [1.000000e+00, 2.000000e+00] : tensor<4xf32> -> tensor<4xf32>
// CHECK-NEXT:   %[[Y:.*]] = ge.Add(x1 = %[[P]], x2 = %[[Q]]) : tensor<4xf32>
// CHECK-NEXT:   func.return %[[Y]] : tensor<4xf32>
// CHECK-NEXT: }
func.func @two_values(%x: tensor<4xf32>, %z: tensor<4xf32>) -> tensor<4xf32> {
  %p = poly.eval %x [1.0, 2.0] : tensor<4xf32> -> tensor<4xf32>
  %q = poly.eval %z [1.0, 2.0] : tensor<4xf32> -> tensor<4xf32>
  %y = ge.Add(x1 = %p, x2 = %q) : tensor<4xf32>
  func.return %y : tensor<4xf32>
}
