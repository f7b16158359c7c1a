// RUN: ms-opt "%s" -p ge-infer-shapes --split-input-file --verify-diagnostics | filecheck "%s"

// CHECK-LABEL: @main({{.*}}) -> tensor<2x2xf32>
// CHECK: %[[SHAPE:.*]] = ge.Const() {value = dense<2> : tensor<2xi32>}
// CHECK-NEXT: ge.Reshape(x = %x, shape = %[[SHAPE]]) : tensor<2x2xf32>
func.func @main(%x: tensor<4xf32>, %like: tensor<2x2xf32>) -> tensor<?x?xf32> {
  %shape = ge.Shape(x = %like) : tensor<2xi32>
  %y = ge.Reshape(x = %x, shape = %shape) : tensor<?x?xf32>
  func.return %y : tensor<?x?xf32>
}

// -----

// CHECK-LABEL: @main
// CHECK: func.call @negated.0({{.*}}) : (tensor<3xf32>) -> tensor<3xf32>
// CHECK-NOT: ?
// CHECK: func.func private @negated.0
func.func @main(%x: tensor<3xf32>) -> tensor<?xf32> {
  %any = ge.Identity(x = %x) : tensor<?xf32>
  %y = func.call @negated(%any) : (tensor<?xf32>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}

func.func private @negated(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = ge.Neg(x = %x) : tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// -----

// CHECK-LABEL: @waits_for_its_arguments
// CHECK-NEXT: ge.Neg(x = %x) : tensor<?xf32>
func.func @waits_for_its_arguments(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = ge.Neg(x = %x) : tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// -----

func.func @main(%x: tensor<3xf32>) -> tensor<4xf32> {
  %any = ge.Identity(x = %x) : tensor<?xf32>
  // expected-error @+1 {{Neg gives tensor<3xf32>, but tensor<4xf32> is declared}}
  %y = ge.Neg(x = %any) : tensor<4xf32>
  func.return %y : tensor<4xf32>
}
