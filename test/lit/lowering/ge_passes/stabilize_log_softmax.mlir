// RUN: ms-opt "%s" -p ge-stabilize-log-softmax,ge-dce | filecheck "%s"

// CHECK-LABEL: @the_ones_stay_out_of_the_sum
// CHECK: %[[POWERS:.*]] = ge.Exp
// CHECK: ge.Equal
// CHECK: %[[ONES:.*]] = ge.Cast
// CHECK: %[[REST:.*]] = ge.Sub(x1 = %[[POWERS]], x2 = %[[ONES]])
// CHECK: ge.ReduceSum(x = %[[REST]]
// CHECK: ge.ReduceSum(x = %[[ONES]]
// CHECK: %[[LOG:.*]] = ge.Log1p
// CHECK-NEXT: ge.Sub(x1 = %shifted, x2 = %[[LOG]])
func.func @the_ones_stay_out_of_the_sum(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %one = ge.Const() {value = dense<1> : tensor<1xi32>} : tensor<1xi32>
  %max = ge.ReduceMax(x = %x, axes = %one) {keep_dims = true} : tensor<2x1xf32>
  %shifted = ge.Sub(x1 = %x, x2 = %max) : tensor<2x2xf32>
  %powers = ge.Exp(x = %shifted) : tensor<2x2xf32>
  %sum = ge.ReduceSum(x = %powers, axes = %one) {keep_dims = true} : tensor<2x1xf32>
  %log = ge.Log(x = %sum) : tensor<2x1xf32>
  %y = ge.Sub(x1 = %shifted, x2 = %log) : tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// CHECK-LABEL: @through_reshapes_and_in_float32
// CHECK: ge.Log1p({{.*}}) : tensor<2x1xf32>
// CHECK: func.return {{.*}} : tensor<2x2xf16>
func.func @through_reshapes_and_in_float32(%x: tensor<2x2xf16>) -> tensor<2x2xf16> {
  %one = ge.Const() {value = dense<1> : tensor<1xi32>} : tensor<1xi32>
  %last = ge.Const() {value = dense<-1> : tensor<1xi32>} : tensor<1xi32>
  %max = ge.ReduceMax(x = %x, axes = %last) : tensor<2xf16>
  %stopped = ge.StopGradient(x = %max) : tensor<2xf16>
  %column = ge.Unsqueeze(x = %stopped) {axes = [1]} : tensor<2x1xf16>
  %shifted = ge.Sub(x1 = %x, x2 = %column) : tensor<2x2xf16>
  %powers = ge.Exp(x = %shifted) : tensor<2x2xf16>
  %sum = ge.ReduceSum(x = %powers, axes = %one) : tensor<2xf16>
  %log = ge.Log(x = %sum) : tensor<2xf16>
  %logs = ge.Unsqueeze(x = %log) {axes = [1]} : tensor<2x1xf16>
  %y = ge.Sub(x1 = %shifted, x2 = %logs) : tensor<2x2xf16>
  func.return %y : tensor<2x2xf16>
}

// CHECK-LABEL: @not_the_maximum_along_another_axis
// CHECK: %log = ge.Log(x = %sum)
func.func @not_the_maximum_along_another_axis(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %one = ge.Const() {value = dense<1> : tensor<1xi32>} : tensor<1xi32>
  %zero = ge.Const() {value = dense<0> : tensor<1xi32>} : tensor<1xi32>
  %max = ge.ReduceMax(x = %x, axes = %zero) {keep_dims = true} : tensor<1x2xf32>
  %shifted = ge.Sub(x1 = %x, x2 = %max) : tensor<2x2xf32>
  %powers = ge.Exp(x = %shifted) : tensor<2x2xf32>
  %sum = ge.ReduceSum(x = %powers, axes = %one) {keep_dims = true} : tensor<2x1xf32>
  %log = ge.Log(x = %sum) : tensor<2x1xf32>
  %y = ge.Sub(x1 = %shifted, x2 = %log) : tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// CHECK-LABEL: @not_a_maximum_that_broadcasts_across_the_axis
// CHECK: %log = ge.Log(x = %sum)
func.func @not_a_maximum_that_broadcasts_across_the_axis(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %one = ge.Const() {value = dense<1> : tensor<1xi32>} : tensor<1xi32>
  %max = ge.ReduceMax(x = %x, axes = %one) {keep_dims = false} : tensor<2xf32>
  %shifted = ge.Sub(x1 = %x, x2 = %max) : tensor<2x2xf32>
  %powers = ge.Exp(x = %shifted) : tensor<2x2xf32>
  %sum = ge.ReduceSum(x = %powers, axes = %one) {keep_dims = true} : tensor<2x1xf32>
  %log = ge.Log(x = %sum) : tensor<2x1xf32>
  %y = ge.Sub(x1 = %shifted, x2 = %log) : tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// CHECK-LABEL: @not_the_maximum_of_another_tensor
// CHECK: %log = ge.Log(x = %sum)
func.func @not_the_maximum_of_another_tensor(%x: tensor<2x2xf32>, %other: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %one = ge.Const() {value = dense<1> : tensor<1xi32>} : tensor<1xi32>
  %max = ge.ReduceMax(x = %other, axes = %one) {keep_dims = true} : tensor<2x1xf32>
  %shifted = ge.Sub(x1 = %x, x2 = %max) : tensor<2x2xf32>
  %powers = ge.Exp(x = %shifted) : tensor<2x2xf32>
  %sum = ge.ReduceSum(x = %powers, axes = %one) {keep_dims = true} : tensor<2x1xf32>
  %log = ge.Log(x = %sum) : tensor<2x1xf32>
  %y = ge.Sub(x1 = %shifted, x2 = %log) : tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// CHECK-LABEL: @not_a_shifted_exponential
// CHECK: %log = ge.Log(x = %sum)
func.func @not_a_shifted_exponential(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %one = ge.Const() {value = dense<1> : tensor<1xi32>} : tensor<1xi32>
  %max = ge.ReduceMax(x = %x, axes = %one) {keep_dims = true} : tensor<2x1xf32>
  %shifted = ge.Sub(x1 = %x, x2 = %max) : tensor<2x2xf32>
  %powers = ge.Exp(x = %shifted) {shift = 1.0} : tensor<2x2xf32>
  %sum = ge.ReduceSum(x = %powers, axes = %one) {keep_dims = true} : tensor<2x1xf32>
  %log = ge.Log(x = %sum) : tensor<2x1xf32>
  %y = ge.Sub(x1 = %shifted, x2 = %log) : tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// CHECK-LABEL: @not_another_base
// CHECK: %log = ge.Log(x = %sum)
func.func @not_another_base(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %one = ge.Const() {value = dense<1> : tensor<1xi32>} : tensor<1xi32>
  %max = ge.ReduceMax(x = %x, axes = %one) {keep_dims = true} : tensor<2x1xf32>
  %shifted = ge.Sub(x1 = %x, x2 = %max) : tensor<2x2xf32>
  %powers = ge.Exp(x = %shifted) : tensor<2x2xf32>
  %sum = ge.ReduceSum(x = %powers, axes = %one) {keep_dims = true} : tensor<2x1xf32>
  %log = ge.Log(x = %sum) {base = 2.0} : tensor<2x1xf32>
  %y = ge.Sub(x1 = %shifted, x2 = %log) : tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// CHECK-LABEL: @not_a_logarithm_alone
// CHECK: %y = ge.Log(x = %sum)
func.func @not_a_logarithm_alone(%x: tensor<2x2xf32>) -> tensor<2x1xf32> {
  %one = ge.Const() {value = dense<1> : tensor<1xi32>} : tensor<1xi32>
  %max = ge.ReduceMax(x = %x, axes = %one) {keep_dims = true} : tensor<2x1xf32>
  %shifted = ge.Sub(x1 = %x, x2 = %max) : tensor<2x2xf32>
  %powers = ge.Exp(x = %shifted) : tensor<2x2xf32>
  %sum = ge.ReduceSum(x = %powers, axes = %one) {keep_dims = true} : tensor<2x1xf32>
  %y = ge.Log(x = %sum) : tensor<2x1xf32>
  func.return %y : tensor<2x1xf32>
}
