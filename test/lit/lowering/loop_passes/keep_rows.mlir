// RUN: ms-opt "%s" -p convert-ge-to-loop,loop-keep-rows | filecheck "%s"

// CHECK-LABEL: @softmax_takes_each_exponential_once
// CHECK: %[[E:.*]] = loop.exp
// CHECK-NEXT: loop.store %[[E]]
// CHECK-NOT: loop.exp
func.func @softmax_takes_each_exponential_once(%x: tensor<8x5xf32>) -> tensor<8x5xf32> {
  %y = ge.SoftmaxV2(x = %x) : tensor<8x5xf32>
  func.return %y : tensor<8x5xf32>
}

// CHECK-LABEL: @its_logarithm_shares_nothing_expensive
// CHECK: loop.store
// CHECK-NOT: loop.store
func.func @its_logarithm_shares_nothing_expensive(%x: tensor<8x5xf32>) -> tensor<8x5xf32> {
  %y = ge.LogSoftmaxV2(logits = %x) : tensor<8x5xf32>
  func.return %y : tensor<8x5xf32>
}

// CHECK-LABEL: @rows_of_a_reshaped_tensor_are_kept_too
// CHECK: loop.exp
// CHECK-NOT: loop.exp
func.func @rows_of_a_reshaped_tensor_are_kept_too(%x: tensor<2x4x5xf32>) -> tensor<8x5xf32> {
  %shape = ge.Const() {value = dense<[8, 5]> : tensor<2xi64>} : tensor<2xi64>
  %rows = ge.Reshape(x = %x, shape = %shape) : tensor<8x5xf32>
  %y = ge.SoftmaxV2(x = %rows) : tensor<8x5xf32>
  func.return %y : tensor<8x5xf32>
}
