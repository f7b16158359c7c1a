// RUN: ms-opt "%s" -p ge-simplify,ge-dce | filecheck "%s"

// CHECK-LABEL: @neutral_elements
// CHECK-NEXT: func.return %x
func.func @neutral_elements(%x: tensor<2xf32>) -> tensor<2xf32> {
  %one = ge.Const() {value = dense<1.0> : tensor<2xf32>} : tensor<2xf32>
  %zero = ge.Const() {value = dense<0.0> : tensor<f32>} : tensor<f32>
  %minus_zero = ge.Const() {value = dense<-0.0> : tensor<f32>} : tensor<f32>
  %a = ge.Mul(x1 = %one, x2 = %x) : tensor<2xf32>
  %b = ge.Sub(x1 = %a, x2 = %zero) : tensor<2xf32>
  %c = ge.Add(x1 = %b, x2 = %minus_zero) : tensor<2xf32>
  %d = ge.Neg(x = %c) : tensor<2xf32>
  %y = ge.Neg(x = %d) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @floats_may_be_nan_infinite_or_minus_zero
// CHECK: ge.Mul(x1 = %x
// CHECK-NEXT: ge.Add(x1 = %x
// CHECK-NEXT: ge.Sub(x1 = %x, x2 = %x)
func.func @floats_may_be_nan_infinite_or_minus_zero(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>) {
  %zero = ge.Const() {value = dense<0.0> : tensor<f32>} : tensor<f32>
  %a = ge.Mul(x1 = %x, x2 = %zero) : tensor<f32>
  %b = ge.Add(x1 = %x, x2 = %zero) : tensor<f32>
  %c = ge.Sub(x1 = %x, x2 = %x) : tensor<f32>
  func.return %a, %b, %c : tensor<f32>, tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @integers_may_not
// CHECK-NEXT: func.return %x
func.func @integers_may_not(%x: tensor<i32>) -> tensor<i32> {
  %none = ge.Sub(x1 = %x, x2 = %x) : tensor<i32>
  %still_none = ge.Mul(x1 = %x, x2 = %none) : tensor<i32>
  %y = ge.Add(x1 = %x, x2 = %still_none) : tensor<i32>
  func.return %y : tensor<i32>
}

// CHECK-LABEL: @a_broadcast_stays
// CHECK: ge.Mul
func.func @a_broadcast_stays(%x: tensor<f32>) -> tensor<2xf32> {
  %ones = ge.Const() {value = dense<1.0> : tensor<2xf32>} : tensor<2xf32>
  %y = ge.Mul(x1 = %x, x2 = %ones) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @only_an_exact_reciprocal
// CHECK: %[[QUARTER:.*]] = ge.Const() {value = dense<0.25>
// CHECK-NEXT: ge.Mul(x1 = %x, x2 = %[[QUARTER]])
// CHECK-NEXT: ge.RealDiv({{.*}}, x2 = %three)
func.func @only_an_exact_reciprocal(%x: tensor<f32>) -> tensor<f32> {
  %three = ge.Const() {value = dense<3.0> : tensor<f32>} : tensor<f32>
  %four = ge.Const() {value = dense<4.0> : tensor<f32>} : tensor<f32>
  %a = ge.RealDiv(x1 = %x, x2 = %four) : tensor<f32>
  %y = ge.RealDiv(x1 = %a, x2 = %three) : tensor<f32>
  func.return %y : tensor<f32>
}

// CHECK-LABEL: @only_a_round_trip_without_loss
// CHECK-NEXT: ge.Cast(x = %x) {dst_type = 1}
// CHECK-NEXT: ge.Cast
// CHECK-NEXT: func.return
func.func @only_a_round_trip_without_loss(%x: tensor<f32>) -> tensor<f32> {
  %wide = ge.Cast(x = %x) {dst_type = 11} : tensor<f64>
  %same = ge.Cast(x = %wide) {dst_type = 0} : tensor<f32>
  %narrow = ge.Cast(x = %same) {dst_type = 1} : tensor<f16>
  %y = ge.Cast(x = %narrow) {dst_type = 0} : tensor<f32>
  func.return %y : tensor<f32>
}

// CHECK-LABEL: @no_const_comes_to_be_updated
// CHECK: %[[COPY:.*]] = ge.Identity
// CHECK-NEXT: ge.AssignAdd(ref = %[[COPY]]
func.func @no_const_comes_to_be_updated(%x: tensor<f32>) -> tensor<f32> {
  %one = ge.Const() {value = dense<1.0> : tensor<f32>} : tensor<f32>
  %copy = ge.Identity(x = %one) : tensor<f32>
  %y = ge.AssignAdd(ref = %copy, value = %x) : tensor<f32>
  func.return %y : tensor<f32>
}
