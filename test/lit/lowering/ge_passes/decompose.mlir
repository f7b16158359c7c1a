// RUN: ms-opt "%s" -p ge-decompose | filecheck "%s"

// CHECK-LABEL: @a_composite_becomes_its_definition
// CHECK-NEXT: ge.Contract(x1 = %a, x2 = %b) {equation = "ik,jk->ij"}
func.func @a_composite_becomes_its_definition(%a: tensor<2x3xf32>, %b: tensor<4x3xf32>) -> tensor<2x4xf32> {
  %y = ge.MatMul(x1 = %a, x2 = %b) {transpose_x2 = true} : tensor<2x4xf32>
  func.return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @a_core_operator_stays
// CHECK-NEXT: %y = ge.Exp(x = %x) : tensor<2xf32>
func.func @a_core_operator_stays(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = ge.Exp(x = %x) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @a_composite_with_an_unknown_extent_stays
// CHECK-NEXT: ge.MatMul(x1 = %a, x2 = %b) : tensor<?x4xf32>
func.func @a_composite_with_an_unknown_extent_stays(%a: tensor<?x3xf32>, %b: tensor<3x4xf32>) -> tensor<?x4xf32> {
  %y = ge.MatMul(x1 = %a, x2 = %b) : tensor<?x4xf32>
  func.return %y : tensor<?x4xf32>
}

// A copy of an expansion reads its own operands, and an operator with other attributes gets its own.
// CHECK-LABEL: @repeated
// CHECK: ge.Contract(x1 = %a, x2 = %a) {equation = "ik,kj->ij"}
// CHECK: ge.Contract(x1 = %a, x2 = %b) {equation = "ik,kj->ij"}
// CHECK: ge.Contract(x1 = %b, x2 = %a) {equation = "ik,kj->ij"}
// CHECK: ge.Contract(x1 = %b, x2 = %a) {equation = "ik,jk->ij"}
func.func @repeated(%a: tensor<2x2xf32>, %b: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %p = ge.MatMul(x1 = %a, x2 = %a) : tensor<2x2xf32>
  %q = ge.MatMul(x1 = %a, x2 = %b) : tensor<2x2xf32>
  %r = ge.MatMul(x1 = %b, x2 = %a) : tensor<2x2xf32>
  %s = ge.MatMul(x1 = %b, x2 = %a) {transpose_x2 = true} : tensor<2x2xf32>
  func.return %s : tensor<2x2xf32>
}
