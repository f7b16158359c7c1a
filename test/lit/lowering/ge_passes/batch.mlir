// RUN: ms-opt "%s" -p ge-batch,ge-dce | filecheck "%s"

// CHECK-LABEL: @shared_work_is_done_once
// CHECK-NEXT: %[[SINE:.*]] = ge.Sin(x = %w) : tensor<3x4xf32>
// CHECK-NEXT: %[[YS:.*]] = ge.Contract(x1 = %xs, x2 = %[[SINE]]) {equation = "ak,kj->aj"} : tensor<8x4xf32>
// CHECK-NEXT: func.return %[[YS]]
func.func @shared_work_is_done_once(%xs: tensor<8x3xf32>, %w: tensor<3x4xf32>) -> tensor<8x4xf32> {
  %index, %x = ge.MapBegin(x = [%xs]) {count = 8} : tensor<i64>, tensor<3xf32>
  %sine = ge.Sin(x = %w) : tensor<3x4xf32>
  %y = ge.Contract(x1 = %x, x2 = %sine) {equation = "k,kj->j"} : tensor<4xf32>
  %ys = ge.MapEnd(index = %index, y = [%y]) {count = 8} : tensor<8x4xf32>
  func.return %ys : tensor<8x4xf32>
}

// CHECK-LABEL: @a_divergent_branch_is_a_select
// CHECK: ge.Sin{{.*}} : tensor<8xf32>
// CHECK: %[[YS:.*]] = ge.SelectV2(condition = %cs, {{.*}} : tensor<8xf32>
// CHECK-NEXT: func.return %[[YS]]
func.func @a_divergent_branch_is_a_select(%cs: tensor<8xi1>, %xs: tensor<8xf32>) -> tensor<8xf32> {
  %index, %c, %x = ge.MapBegin(x = [%cs, %xs]) {count = 8} : tensor<i64>, tensor<i1>, tensor<f32>
  %flag = tensor.extract %c[] : tensor<i1>
  %y = scf.if %flag -> (tensor<f32>) {
    %sine = ge.Sin(x = %x) : tensor<f32>
    scf.yield %sine : tensor<f32>
  } else {
    scf.yield %x : tensor<f32>
  }
  %ys = ge.MapEnd(index = %index, y = [%y]) {count = 8} : tensor<8xf32>
  func.return %ys : tensor<8xf32>
}

// CHECK-LABEL: @a_shared_branch_stays_one
// CHECK-NOT: ge.SelectV2
// CHECK: scf.if {{.*}} -> (tensor<8xf32>)
// CHECK-NEXT: ge.Sin(x = %xs)
// CHECK: ge.BroadcastTo(x = %w
// CHECK-NOT: ge.SelectV2
func.func @a_shared_branch_stays_one(%c: tensor<i1>, %xs: tensor<8xf32>, %w: tensor<f32>) -> tensor<8xf32> {
  %flag = tensor.extract %c[] : tensor<i1>
  %index, %x = ge.MapBegin(x = [%xs]) {count = 8} : tensor<i64>, tensor<f32>
  %y = scf.if %flag -> (tensor<f32>) {
    %sine = ge.Sin(x = %x) : tensor<f32>
    scf.yield %sine : tensor<f32>
  } else {
    scf.yield %w : tensor<f32>
  }
  %ys = ge.MapEnd(index = %index, y = [%y]) {count = 8} : tensor<8xf32>
  func.return %ys : tensor<8xf32>
}

// CHECK-LABEL: @a_body_that_prints_is_a_loop
// CHECK: scf.while
// CHECK: %[[X:.*]] = ge.GatherNd(x = %xs
// CHECK-NEXT: ge.Print(x = [%[[X]]])
func.func @a_body_that_prints_is_a_loop(%xs: tensor<8xf32>) -> tensor<8xf32> {
  %index, %x = ge.MapBegin(x = [%xs]) {count = 8} : tensor<i64>, tensor<f32>
  ge.Print(x = [%x]) {format = "{0}"}
  %ys = ge.MapEnd(index = %index, y = [%x]) {count = 8} : tensor<8xf32>
  func.return %ys : tensor<8xf32>
}
