// RUN: ms-opt "%s" -p to-loop,loop-thread | filecheck "%s"

// CHECK-LABEL: @few_rows_are_shared_with_the_next_variable
// CHECK: in [3, 500, 500] threads 2
func.func @few_rows_are_shared_with_the_next_variable(%x: tensor<3x500x500xf32>) -> tensor<3x500x500xf32> {
  %y = ge.Exp(x = %x) : tensor<3x500x500xf32>
  func.return %y : tensor<3x500x500xf32>
}

// CHECK-LABEL: @little_work_stays_on_one_thread
// CHECK-NOT: threads
func.func @little_work_stays_on_one_thread(%x: tensor<100xf32>) -> tensor<100xf32> {
  %y = ge.Exp(x = %x) : tensor<100xf32>
  func.return %y : tensor<100xf32>
}
