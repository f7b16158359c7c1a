// RUN: ms-opt "%s" -p ge-dce | filecheck "%s"

// CHECK-NOT: @uncalled
func.func private @uncalled() {
  func.return
}

// CHECK-LABEL: @an_unused_operator_goes
// CHECK-NEXT: %[[COSINE:.*]] = ge.Cos
// CHECK-NEXT: func.return %[[COSINE]]
func.func @an_unused_operator_goes(%x: tensor<f32>) -> tensor<f32> {
  %unused = ge.Sin(x = %x) : tensor<f32>
  %y = ge.Cos(x = %x) : tensor<f32>
  func.return %y : tensor<f32>
}

// CHECK-LABEL: @a_value_that_only_feeds_itself_goes
// CHECK: scf.while (%{{[a-z]+}} = %x) : (tensor<i1>) -> tensor<i1>
// CHECK-NOT: ge.Sin
func.func @a_value_that_only_feeds_itself_goes(%x: tensor<i1>, %y: tensor<f32>) -> tensor<i1> {
  %r, %unused = scf.while (%going = %x, %b = %y) : (tensor<i1>, tensor<f32>) -> (tensor<i1>, tensor<f32>) {
    %flag = tensor.extract %going[] : tensor<i1>
    scf.condition(%flag) %going, %b : tensor<i1>, tensor<f32>
  } do {
  ^body(%c: tensor<i1>, %d: tensor<f32>):
    %e = ge.LogicalNot(x = %c) : tensor<i1>
    %f = ge.Sin(x = %d) : tensor<f32>
    scf.yield %e, %f : tensor<i1>, tensor<f32>
  }
  func.return %r : tensor<i1>
}

// CHECK-LABEL: @an_effect_keeps_what_it_needs
// CHECK: ge.Sin
// CHECK: scf.if
// CHECK-NEXT: ge.Print
func.func @an_effect_keeps_what_it_needs(%c: tensor<i1>, %x: tensor<f32>) {
  %y = ge.Sin(x = %x) : tensor<f32>
  %flag = tensor.extract %c[] : tensor<i1>
  scf.if %flag {
    ge.Print(x = [%y]) {format = "{0}"}
  }
  func.return
}
