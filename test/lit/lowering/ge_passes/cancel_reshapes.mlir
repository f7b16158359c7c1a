// RUN: ms-opt "%s" -p ge-cancel-reshapes,ge-dce | filecheck "%s"

// CHECK-LABEL: @inverses_cancel
// CHECK-NEXT: func.return %x
func.func @inverses_cancel(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %forth = ge.Const() {value = dense<[1, 2, 0]> : tensor<3xi32>} : tensor<3xi32>
  %back = ge.Const() {value = dense<[2, 0, 1]> : tensor<3xi32>} : tensor<3xi32>
  %shape = ge.Const() {value = dense<[3, 4, 2]> : tensor<3xi32>} : tensor<3xi32>
  %a = ge.Transpose(x = %x, perm = %forth) : tensor<3x4x2xf32>
  %b = ge.Flatten(x = %a) : tensor<3x8xf32>
  %c = ge.Reshape(x = %b, shape = %shape) : tensor<3x4x2xf32>
  %y = ge.Transpose(x = %c, perm = %back) : tensor<2x3x4xf32>
  func.return %y : tensor<2x3x4xf32>
}

// CHECK-LABEL: @equal_shapes_prove_nothing
// CHECK-NEXT: %[[PERM:.*]] = ge.Const() {value = dense<[2, 0, 1]>
// CHECK-NEXT: ge.Transpose(x = %x, perm = %[[PERM]])
func.func @equal_shapes_prove_nothing(%x: tensor<2x2x2xf32>) -> tensor<2x2x2xf32> {
  %perm = ge.Const() {value = dense<[1, 2, 0]> : tensor<3xi32>} : tensor<3xi32>
  %a = ge.Transpose(x = %x, perm = %perm) : tensor<2x2x2xf32>
  %y = ge.Transpose(x = %a, perm = %perm) : tensor<2x2x2xf32>
  func.return %y : tensor<2x2x2xf32>
}

// CHECK-LABEL: @a_reshape_does_not_undo_a_transpose
// CHECK: ge.Transpose
// CHECK-NEXT: ge.Reshape
func.func @a_reshape_does_not_undo_a_transpose(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %perm = ge.Const() {value = dense<[1, 0]> : tensor<2xi32>} : tensor<2xi32>
  %shape = ge.Const() {value = dense<[2, 3]> : tensor<2xi32>} : tensor<2xi32>
  %a = ge.Transpose(x = %x, perm = %perm) : tensor<3x2xf32>
  %y = ge.Reshape(x = %a, shape = %shape) : tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK-LABEL: @a_product_takes_over
// CHECK-NEXT: ge.MatMul(x1 = %x, x2 = %x) {transpose_x2 = true}
func.func @a_product_takes_over(%x: tensor<2x3xf32>) -> tensor<2x2xf32> {
  %perm = ge.Const() {value = dense<[1, 0]> : tensor<2xi32>} : tensor<2xi32>
  %a = ge.Transpose(x = %x, perm = %perm) : tensor<3x2xf32>
  %y = ge.MatMul(x1 = %x, x2 = %a) : tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}
