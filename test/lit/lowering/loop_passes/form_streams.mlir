// RUN: ms-opt "%s" -p 'to-loop,loop-form-streams{least_work=1000}' | filecheck "%s"

// CHECK-LABEL: @a_fork_and_its_join_stay_outside
// CHECK: loop.store %{{.*}}, %[[STEM:[a-z0-9]+]][
// CHECK: loop.streams {
// CHECK: loop.load %[[STEM]][
// CHECK: loop.sin
// CHECK: }, {
// CHECK: loop.load %[[STEM]][
// CHECK: loop.cos
// CHECK: {{^    }}}
// CHECK-NEXT: loop.parallel
func.func @a_fork_and_its_join_stay_outside(%x: tensor<8x8xf32>, %w: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %stem = ge.MatMul(x1 = %x, x2 = %x) : tensor<8x8xf32>
  %a = ge.MatMul(x1 = %stem, x2 = %x) : tensor<8x8xf32>
  %left = ge.Sin(x = %a) : tensor<8x8xf32>
  %b = ge.MatMul(x1 = %stem, x2 = %w) : tensor<8x8xf32>
  %right = ge.Cos(x = %b) : tensor<8x8xf32>
  %y = ge.MatMul(x1 = %left, x2 = %right) : tensor<8x8xf32>
  func.return %y : tensor<8x8xf32>
}

// CHECK-LABEL: @little_work_stays_on_one_thread
// CHECK-NOT: loop.streams
func.func @little_work_stays_on_one_thread(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %a = ge.Neg(x = %x) : tensor<8xf32>
  %b = ge.Abs(x = %x) : tensor<8xf32>
  func.return %a, %b : tensor<8xf32>, tensor<8xf32>
}
