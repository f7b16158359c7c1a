// RUN: ms-opt %s -p convert-poly-to-ge --run | filecheck %s
// RUN: ms-opt %s -p poly-combine,convert-poly-to-ge --run | filecheck %s

// (1 + 2x) + 3x² at 0, 1 and 2
// CHECK: [ 1. 6. 17.]
func.func @main() -> tensor<3xf32> {
  %x = ge.Const() {value = dense<[0.0, 1.0, 2.0]> : tensor<3xf32>} : tensor<3xf32>
  %p = poly.eval %x [1.0, 2.0] : tensor<3xf32> -> tensor<3xf32>
  %q = poly.eval %x [0.0, 0.0, 3.0] : tensor<3xf32> -> tensor<3xf32>
  %y = ge.Add(x1 = %p, x2 = %q) : tensor<3xf32>
  func.return %y : tensor<3xf32>
}
