// RUN: ms-opt "%s" -p ge-fold-batch-norm,ge-dce | filecheck "%s"

// (3x - 4) / sqrt(4) * 4 + 4 = 6x - 4
// CHECK-LABEL: @folds
// CHECK-NEXT: %[[FILTER:.*]] = ge.Const() {value = dense<6.0>
// CHECK-NEXT: %[[BIAS:.*]] = ge.Const() {value = dense<-4.0>
// CHECK-NEXT: %[[Y:.*]] = ge.Conv2D(x = %x, filter = %[[FILTER]], bias = %[[BIAS]])
// CHECK-NEXT: func.return %[[Y]]
func.func @folds(%x: tensor<1x1x1x1xf32>) -> tensor<1x1x1x1xf32> {
  %three = ge.Const() {value = dense<3.0> : tensor<1x1x1x1xf32>} : tensor<1x1x1x1xf32>
  %four = ge.Const() {value = dense<4.0> : tensor<1xf32>} : tensor<1xf32>
  %conv = ge.Conv2D(x = %x, filter = %three) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0]} : tensor<1x1x1x1xf32>
  %y:6 = ge.BatchNorm(x = %conv, scale = %four, offset = %four, mean = %four, variance = %four) {epsilon = 0.0, is_training = false}
      : tensor<1x1x1x1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>
  func.return %y#0 : tensor<1x1x1x1xf32>
}

// CHECK-LABEL: @not_a_weight_that_may_change
// CHECK: ge.BatchNorm
func.func @not_a_weight_that_may_change(%x: tensor<1x1x1x1xf32>, %w: tensor<1x1x1x1xf32>) -> tensor<1x1x1x1xf32> {
  %four = ge.Const() {value = dense<4.0> : tensor<1xf32>} : tensor<1xf32>
  %conv = ge.Conv2D(x = %x, filter = %w) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0]} : tensor<1x1x1x1xf32>
  %y:6 = ge.BatchNorm(x = %conv, scale = %four, offset = %four, mean = %four, variance = %four) {epsilon = 0.0, is_training = false}
      : tensor<1x1x1x1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>
  func.return %y#0 : tensor<1x1x1x1xf32>
}

// CHECK-LABEL: @not_in_training
// CHECK: ge.BatchNorm
func.func @not_in_training(%x: tensor<1x1x1x1xf32>) -> tensor<1x1x1x1xf32> {
  %three = ge.Const() {value = dense<3.0> : tensor<1x1x1x1xf32>} : tensor<1x1x1x1xf32>
  %four = ge.Const() {value = dense<4.0> : tensor<1xf32>} : tensor<1xf32>
  %conv = ge.Conv2D(x = %x, filter = %three) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0]} : tensor<1x1x1x1xf32>
  %y:6 = ge.BatchNorm(x = %conv, scale = %four, offset = %four, mean = %four, variance = %four) {epsilon = 0.0, is_training = true}
      : tensor<1x1x1x1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>
  func.return %y#0 : tensor<1x1x1x1xf32>
}

// CHECK-LABEL: @not_a_convolution_with_another_user
// CHECK: ge.BatchNorm
func.func @not_a_convolution_with_another_user(%x: tensor<1x1x1x1xf32>) -> tensor<1x1x1x1xf32> {
  %three = ge.Const() {value = dense<3.0> : tensor<1x1x1x1xf32>} : tensor<1x1x1x1xf32>
  %four = ge.Const() {value = dense<4.0> : tensor<1xf32>} : tensor<1xf32>
  %conv = ge.Conv2D(x = %x, filter = %three) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0]} : tensor<1x1x1x1xf32>
  %y:6 = ge.BatchNorm(x = %conv, scale = %four, offset = %four, mean = %four, variance = %four) {epsilon = 0.0, is_training = false}
      : tensor<1x1x1x1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>
  %sum = ge.Add(x1 = %y#0, x2 = %conv) : tensor<1x1x1x1xf32>
  func.return %sum : tensor<1x1x1x1xf32>
}
