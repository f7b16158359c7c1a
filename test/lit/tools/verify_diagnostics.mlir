// RUN: ms-opt %s --split-input-file --verify-diagnostics | filecheck %s

func.func @same_line(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = ge.Exp(x = %z) : tensor<2xf32>  // expected-error {{%z is not defined}}
  func.return %y : tensor<2xf32>
}

// -----

// CHECK: func.func @valid
func.func @valid() {
  func.return
}

// -----

func.func @below(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  // expected-error @below {{inner dimensions}}
  // expected-error-re @+1 {{got {{[0-9]+}} and 2}}
  %y = ge.MatMul(x1 = %x, x2 = %x) : tensor<2x3xf32>
  // expected-error @above {{MatMul}}
  // expected-error @-2 {{needs equal}}
  func.return %y : tensor<2x3xf32>
}
