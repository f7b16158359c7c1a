// RUN: ms-opt "%s" -p ge-cse | filecheck "%s"

// CHECK-LABEL: @equal_operators_merge
// CHECK: %[[SINE:.*]] = ge.Sin
// CHECK-NEXT: ge.Add(x1 = %[[SINE]], x2 = %[[SINE]])
func.func @equal_operators_merge(%x: tensor<2xf32>) -> tensor<2xf32> {
  %a = ge.Sin(x = %x) : tensor<2xf32>
  %b = ge.Sin(x = %x) : tensor<2xf32>
  %y = ge.Add(x1 = %a, x2 = %b) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @signed_zeros_differ
// CHECK-NEXT: %[[PLUS:.*]] = ge.Const() {value = dense<0.0>
// CHECK-NEXT: %[[MINUS:.*]] = ge.Const() {value = dense<-0.0>
// CHECK-NEXT: func.return %[[PLUS]], %[[MINUS]]
func.func @signed_zeros_differ() -> (tensor<f32>, tensor<f32>) {
  %a = ge.Const() {value = dense<0.0> : tensor<f32>} : tensor<f32>
  %b = ge.Const() {value = dense<-0.0> : tensor<f32>} : tensor<f32>
  func.return %a, %b : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @side_effects_are_not_merged
// CHECK-COUNT-2: ge.Print
func.func @side_effects_are_not_merged() {
  ge.Print() {format = "hello"}
  ge.Print() {format = "hello"}
  func.return
}

// CHECK-LABEL: @an_enclosing_block_dominates
// CHECK: %[[SINE:.*]] = ge.Sin
// CHECK-NEXT: scf.if
// CHECK-NEXT: ge.Print(x = [%[[SINE]]])
func.func @an_enclosing_block_dominates(%c: i1, %x: tensor<f32>) -> tensor<f32> {
  %a = ge.Sin(x = %x) : tensor<f32>
  scf.if %c {
    %b = ge.Sin(x = %x) : tensor<f32>
    ge.Print(x = [%b]) {format = "{0}"}
  }
  func.return %a : tensor<f32>
}

// CHECK-LABEL: @a_branch_does_not_dominate_what_follows
// CHECK: ge.Print
// CHECK: %[[SINE:.*]] = ge.Sin
// CHECK-NEXT: func.return %[[SINE]]
func.func @a_branch_does_not_dominate_what_follows(%c: i1, %x: tensor<f32>) -> tensor<f32> {
  scf.if %c {
    %a = ge.Sin(x = %x) : tensor<f32>
    ge.Print(x = [%a]) {format = "{0}"}
  }
  %b = ge.Sin(x = %x) : tensor<f32>
  func.return %b : tensor<f32>
}
