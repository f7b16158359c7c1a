// RUN: ms-opt "%s" -p ge-propagate-layout,ge-dce | filecheck "%s"

// CHECK-LABEL: @transposes_meet
// CHECK-NEXT: %[[CONV:.*]] = ge.Conv2D(x = %x, filter = %w) {strides = [1, 2, 1, 1], pads = [0, 0, 0, 0], formats = {filter = "NCHW"}}
// CHECK-NEXT: %[[RELU:.*]] = ge.Relu(x = %[[CONV]]) : tensor<1x2x4x5xf32>
// CHECK-NEXT: func.return %[[RELU]]
func.func @transposes_meet(%x: tensor<1x4x4x3xf32>, %w: tensor<5x3x1x1xf32>) -> tensor<1x2x4x5xf32> {
  %first = ge.Const() {value = dense<[0, 3, 1, 2]> : tensor<4xi32>} : tensor<4xi32>
  %last = ge.Const() {value = dense<[0, 2, 3, 1]> : tensor<4xi32>} : tensor<4xi32>
  %a = ge.Transpose(x = %x, perm = %first) : tensor<1x3x4x4xf32>
  %b = ge.Conv2D(x = %a, filter = %w) {strides = [1, 1, 2, 1], pads = [0, 0, 0, 0], data_format = "NCHW"} : tensor<1x5x2x4xf32>
  %c = ge.Relu(x = %b) : tensor<1x5x2x4xf32>
  %y = ge.Transpose(x = %c, perm = %last) : tensor<1x2x4x5xf32>
  func.return %y : tensor<1x2x4x5xf32>
}

// CHECK-LABEL: @not_through_an_operator_with_an_axis
// CHECK: %[[TRANSPOSED:.*]] = ge.Transpose(x = %x
// CHECK-NEXT: ge.SoftmaxV2(x = %[[TRANSPOSED]])
func.func @not_through_an_operator_with_an_axis(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %perm = ge.Const() {value = dense<[1, 0]> : tensor<2xi32>} : tensor<2xi32>
  %a = ge.Transpose(x = %x, perm = %perm) : tensor<2x2xf32>
  %y = ge.SoftmaxV2(x = %a) : tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// CHECK-LABEL: @not_beside_an_operand_in_another_layout
// CHECK: %[[TRANSPOSED:.*]] = ge.Transpose(x = %x
// CHECK-NEXT: ge.Add(x1 = %[[TRANSPOSED]], x2 = %x)
func.func @not_beside_an_operand_in_another_layout(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %perm = ge.Const() {value = dense<[1, 0]> : tensor<2xi32>} : tensor<2xi32>
  %a = ge.Transpose(x = %x, perm = %perm) : tensor<2x2xf32>
  %y = ge.Add(x1 = %a, x2 = %x) : tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}
