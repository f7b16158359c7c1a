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

// CHECK-LABEL: @signed_zeros_and_prints_stay
// CHECK: dense<0.0>
// CHECK: dense<-0.0>
// CHECK-COUNT-2: ge.Print
func.func @signed_zeros_and_prints_stay() -> (tensor<f32>, tensor<f32>) {
  %a = ge.Const() {value = dense<0.0> : tensor<f32>} : tensor<f32>
  %b = ge.Const() {value = dense<-0.0> : tensor<f32>} : tensor<f32>
  ge.Print() {format = "hello"}
  ge.Print() {format = "hello"}
  func.return %a, %b : tensor<f32>, tensor<f32>
}
