// RUN: ms-opt "%s" -p ge-fold-constants,ge-dce | filecheck "%s"

// CHECK-LABEL: @a_constant_branch_is_decided
// CHECK-NEXT: ge.Const() {value = dense<[2, 4]>
// CHECK-NEXT: func.return
func.func @a_constant_branch_is_decided(%x: tensor<2xi32>) -> tensor<2xi32> {
  %a = ge.Const() {value = dense<[1, 2]> : tensor<2xi32>} : tensor<2xi32>
  %c = ge.Const() {value = dense<true> : tensor<i1>} : tensor<i1>
  %flag = tensor.extract %c[] : tensor<i1>
  %y = scf.if %flag -> (tensor<2xi32>) {
    %sum = ge.Add(x1 = %a, x2 = %a) : tensor<2xi32>
    scf.yield %sum : tensor<2xi32>
  } else {
    scf.yield %x : tensor<2xi32>
  }
  func.return %y : tensor<2xi32>
}

// CHECK-LABEL: @a_large_result_stays
// CHECK: ge.BroadcastTo
func.func @a_large_result_stays() -> tensor<9000x2xi32> {
  %a = ge.Const() {value = dense<[9000, 2]> : tensor<2xi32>} : tensor<2xi32>
  %y = ge.BroadcastTo(x = %a, shape = %a) : tensor<9000x2xi32>
  func.return %y : tensor<9000x2xi32>
}

// CHECK-LABEL: @a_failure_is_left_for_run_time
// CHECK: ge.GatherNd
func.func @a_failure_is_left_for_run_time() -> tensor<i32> {
  %a = ge.Const() {value = dense<5> : tensor<1xi32>} : tensor<1xi32>
  %y = ge.GatherNd(x = %a, indices = %a) : tensor<i32>
  func.return %y : tensor<i32>
}

// CHECK-LABEL: @a_branch_on_an_argument_stays
// CHECK: %[[FLAG:.*]] = tensor.extract %c
// CHECK-NEXT: scf.if %[[FLAG]]
func.func @a_branch_on_an_argument_stays(%c: tensor<i1>) {
  %flag = tensor.extract %c[] : tensor<i1>
  scf.if %flag {
    ge.Print() {format = "taken"}
  }
  func.return
}
