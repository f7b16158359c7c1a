// RUN: ms-opt "%s" -p apply-pdl | filecheck "%s"

// CHECK-LABEL: func.func @a_negated_subtrahend(
// CHECK-SAME:  %[[A:.*]]: tensor<2xf32>, %[[B:.*]]: tensor<2xf32>)
// CHECK-NEXT:  %[[SUM:.*]] = ge.Add(x1 = %[[A]], x2 = %[[B]])
// CHECK-NEXT:  func.return %[[SUM]]
func.func @a_negated_subtrahend(%a: tensor<2xf32>, %b: tensor<2xf32>) -> tensor<2xf32> {
  %minus = ge.Neg(x = %b) : tensor<2xf32>
  %y = ge.Sub(x1 = %a, x2 = %minus) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: func.func @not_a_negated_minuend(
// CHECK-NEXT:  ge.Neg
// CHECK-NEXT:  ge.Sub
func.func @not_a_negated_minuend(%a: tensor<2xf32>, %b: tensor<2xf32>) -> tensor<2xf32> {
  %minus = ge.Neg(x = %a) : tensor<2xf32>
  %y = ge.Sub(x1 = %minus, x2 = %b) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-NOT: pdl.pattern
pdl.pattern : benefit(1) {
  %type = pdl.type
  %a = pdl.operand
  %b = pdl.operand
  %neg = pdl.operation "ge.Neg"(%b : !pdl.value) -> (%type : !pdl.type)
  %minus = pdl.result 0 of %neg
  %sub = pdl.operation "ge.Sub"(%a, %minus : !pdl.value, !pdl.value) -> (%type : !pdl.type)
  pdl.rewrite %sub {
    %add = pdl.operation "ge.Add"(%a, %b : !pdl.value, !pdl.value) -> (%type : !pdl.type)
    pdl.replace %sub with %add
  }
}
