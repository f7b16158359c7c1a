// RUN: ms-opt %s --split-input-file --verify-diagnostics

func.func @integers(%x: tensor<4xi32>) {
  // expected-error @below {{takes and gives floats}}
  %y = poly.eval %x [1.0, 2.0] : tensor<4xi32> -> tensor<4xi32>
  func.return
}

// -----

func.func @constant(%x: tensor<4xf32>) {
  // expected-error @below {{at least two coefficients}}
  %y = poly.eval %x [1.0] : tensor<4xf32> -> tensor<4xf32>
  func.return
}
