// RUN: ms-opt "%s" -p convert-ge-to-loop --split-input-file --verify-diagnostics | filecheck "%s"

// CHECK-LABEL: @a_result_is_a_trailing_buffer
// CHECK-SAME: (%[[X:.*]]: memref<8xf32>, %[[Y:.*]]: memref<8xf32> {loop.result})
// CHECK-NEXT: loop.parallel (%[[I:.*]]) in [8]
// CHECK-NEXT: loop.load %[[X]][%[[I]]]
// CHECK-NEXT: %[[EXP:.*]] = loop.exp
// CHECK-NEXT: loop.store %[[EXP]], %[[Y]][%[[I]]]
func.func @a_result_is_a_trailing_buffer(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = ge.Exp(x = %x) : tensor<8xf32>
  func.return %y : tensor<8xf32>
}

// -----

// CHECK-LABEL: @a_function_on_buffers_stays
// CHECK-SAME: (%x: memref<8xf32>) {
// CHECK-NEXT: func.return
func.func @a_function_on_buffers_stays(%x: memref<8xf32>) {
  func.return
}

// -----

// expected-error @+1 {{code needs a number or a symbol for each extent, but this is tensor<?xf32>}}
func.func @an_unknown_extent_is_refused(%x: tensor<?xf32>) -> tensor<?xf32> {
  func.return %x : tensor<?xf32>
}

// -----

func.func @a_gradient_is_refused(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{run ge-differentiate first}}
  %dx = ge.Gradient(y = [%x], dy = [%x], x = [%x]) : tensor<f32>
  func.return %dx : tensor<f32>
}
