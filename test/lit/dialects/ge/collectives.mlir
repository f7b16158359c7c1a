// RUN: ms-opt "%s" --split-input-file --verify-diagnostics

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{needs sum, prod, min or max}}
  %y = ge.HcomAllReduce(x = %x) {reduction = "mean", group = "g"} : tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<1xf32> {
  // expected-error @+1 {{cannot cut the first axis of shape (4,) into 3 parts}}
  %y = ge.HcomReduceScatter(x = %x) {reduction = "sum", group = "g", rank_size = 3} : tensor<1xf32>
  func.return %y : tensor<1xf32>
}

// -----

func.func @main(%x: memref<4xf32>, %y: memref<3xf32> {loop.result}) {
  // expected-error @+1 {{writes the types that it reads}}
  loop.collective (%x) -> (%y) {kind = "all_reduce", group = "g", reduction = "sum"}
  func.return
}
