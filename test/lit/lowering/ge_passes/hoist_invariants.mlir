// RUN: ms-opt "%s" -p ge-hoist-invariants | filecheck "%s"

// CHECK-LABEL: @an_invariant_chain_moves
// CHECK-NEXT: %[[SINE:.*]] = ge.Sin
// CHECK-NEXT: %[[SQUARE:.*]] = ge.Mul(x1 = %[[SINE]], x2 = %[[SINE]])
// CHECK-NEXT: scf.while
// CHECK: ^bb
// CHECK-NEXT: ge.Add(x1 = %old, x2 = %[[SQUARE]])
func.func @an_invariant_chain_moves(%go: i1, %x: tensor<2xf32>) -> tensor<2xf32> {
  %y = scf.while (%state = %x) : (tensor<2xf32>) -> tensor<2xf32> {
    scf.condition(%go) %state : tensor<2xf32>
  } do {
  ^bb0(%old: tensor<2xf32>):
    %sine = ge.Sin(x = %x) : tensor<2xf32>
    %square = ge.Mul(x1 = %sine, x2 = %sine) : tensor<2xf32>
    %new = ge.Add(x1 = %old, x2 = %square) : tensor<2xf32>
    scf.yield %new : tensor<2xf32>
  }
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @a_use_of_a_loop_carried_value_stays
// CHECK-NEXT: scf.while
// CHECK: ^bb
// CHECK-NEXT: ge.Sin
func.func @a_use_of_a_loop_carried_value_stays(%go: i1, %x: tensor<2xf32>) -> tensor<2xf32> {
  %y = scf.while (%state = %x) : (tensor<2xf32>) -> tensor<2xf32> {
    scf.condition(%go) %state : tensor<2xf32>
  } do {
  ^bb0(%old: tensor<2xf32>):
    %new = ge.Sin(x = %old) : tensor<2xf32>
    scf.yield %new : tensor<2xf32>
  }
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @an_operator_that_may_fail_stays
// CHECK-NEXT: scf.while
// CHECK: ^bb
// CHECK-NEXT: ge.GatherNd
func.func @an_operator_that_may_fail_stays(%go: i1, %x: tensor<2xf32>, %at: tensor<1xi64>) -> tensor<2xf32> {
  %y = scf.while (%state = %x) : (tensor<2xf32>) -> tensor<2xf32> {
    scf.condition(%go) %state : tensor<2xf32>
  } do {
  ^bb0(%old: tensor<2xf32>):
    %item = ge.GatherNd(x = %x, indices = %at) : tensor<f32>
    %new = ge.Add(x1 = %old, x2 = %item) : tensor<2xf32>
    scf.yield %new : tensor<2xf32>
  }
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @a_side_effect_stays
// CHECK-NEXT: scf.while
// CHECK: ^bb
// CHECK-NEXT: ge.Print
func.func @a_side_effect_stays(%go: i1, %x: tensor<2xf32>) -> tensor<2xf32> {
  %y = scf.while (%state = %x) : (tensor<2xf32>) -> tensor<2xf32> {
    scf.condition(%go) %state : tensor<2xf32>
  } do {
  ^bb0(%old: tensor<2xf32>):
    ge.Print(x = [%x]) {format = "{0}"}
    scf.yield %old : tensor<2xf32>
  }
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @index_arithmetic_stays
// CHECK-NEXT: scf.while
// CHECK: ^bb
// CHECK-NEXT: ge.Const
// CHECK-NEXT: ge.BroadcastTo
func.func @index_arithmetic_stays(%go: i1, %x: tensor<2xf32>, %s: tensor<f32>) -> tensor<2xf32> {
  %y = scf.while (%state = %x) : (tensor<2xf32>) -> tensor<2xf32> {
    scf.condition(%go) %state : tensor<2xf32>
  } do {
  ^bb0(%old: tensor<2xf32>):
    %shape = ge.Const() {value = dense<2> : tensor<1xi32>} : tensor<1xi32>
    %spread = ge.BroadcastTo(x = %s, shape = %shape) : tensor<2xf32>
    %new = ge.Add(x1 = %old, x2 = %spread) : tensor<2xf32>
    scf.yield %new : tensor<2xf32>
  }
  func.return %y : tensor<2xf32>
}
