// RUN: ms-opt "%s" --split-input-file -p 'to-loop,loop-order-updates{least_bytes=1},loop-donate{least_bytes=1}' | filecheck "%s"

// CHECK-LABEL: @each_element_from_itself
// CHECK-SAME: ge.aliases = 0
func.func @each_element_from_itself(%w: tensor<4x4xf32> {ge.weight = "w"}) -> (tensor<4x4xf32> {ge.weight = "w"}) {
  %y = ge.Exp(x = %w) : tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}

// -----

// CHECK-LABEL: @each_element_from_others
// CHECK-NOT: ge.aliases
// CHECK: func.return
func.func @each_element_from_others(%w: tensor<4x4xf32> {ge.weight = "w"}) -> (tensor<4x4xf32> {ge.weight = "w"}) {
  %y = ge.MatMul(x1 = %w, x2 = %w) : tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}

// -----

// CHECK-LABEL: @the_old_value_is_read_later
// CHECK-NOT: ge.aliases
// CHECK: func.return
func.func @the_old_value_is_read_later(%w: tensor<4x4xf32> {ge.weight = "w"}) -> (tensor<4x4xf32>, tensor<4x4xf32> {ge.weight = "w"}) {
  %y = ge.Exp(x = %w) : tensor<4x4xf32>
  %z = ge.MatMul(x1 = %y, x2 = %w) : tensor<4x4xf32>
  func.return %z, %y : tensor<4x4xf32>, tensor<4x4xf32>
}

// -----

// CHECK-LABEL: @a_later_check_moves_ahead
// CHECK-SAME: ge.aliases = 0
// CHECK: loop.assert
// CHECK: loop.copy
// CHECK: loop.store
func.func @a_later_check_moves_ahead(%x: tensor<8xf32>, %part: tensor<2xf32>, %holds: tensor<i1>) -> (tensor<8xf32> {ge.updates = 0}) {
  %y = ge.SliceUpdate(x = %x, value = %part) {begin = [3], strides = [1]} : tensor<8xf32>
  ge.Assert(condition = %holds, x = []) {error = "ValueError", format = "no"}
  func.return %y : tensor<8xf32>
}
