// RUN: ms-opt "%s" -p ge-check-portable --split-input-file --verify-diagnostics

func.func @portable(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %y = ge.MatMul(x1 = %x, x2 = %x) : tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// -----

func.func @further_dtype(%x: tensor<2x2xf64>) -> tensor<2x2xf64> {
  // expected-error @+2 {{GE's MatMul does not list DT_DOUBLE for 'x1'}}
  // expected-error @+1 {{also, Iota is an operator of msir, which GE does not have}}
  %y = ge.MatMul(x1 = %x, x2 = %x) : tensor<2x2xf64>
  %n = ge.Iota() {count = 2} : tensor<2xi64>
  func.return %y : tensor<2x2xf64>
}
