// RUN: ms-opt "%s" -p ge-inline | filecheck "%s" --check-prefixes CHECK,ALL
// RUN: ms-opt "%s" -p 'ge-inline{once=true}' | filecheck "%s" --check-prefixes CHECK,ONCE

// CHECK-LABEL: @main
// ALL-NEXT: %[[FIRST:.*]] = ge.Sin(x = %x)
// ALL-NEXT: ge.Sin(x = %[[FIRST]])
// ONCE-COUNT-2: func.call @sine
// CHECK-NEXT: func.call @recursive
// CHECK-NOT: @twice
// ALL-NOT: @sine
// CHECK: func.func private @recursive
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %a = func.call @twice(%x) : (tensor<f32>) -> tensor<f32>
  %y = func.call @recursive(%a) : (tensor<f32>) -> tensor<f32>
  func.return %y : tensor<f32>
}

func.func private @twice(%x: tensor<f32>) -> tensor<f32> {
  %a = func.call @sine(%x) : (tensor<f32>) -> tensor<f32>
  %y = func.call @sine(%a) : (tensor<f32>) -> tensor<f32>
  func.return %y : tensor<f32>
}

func.func private @sine(%x: tensor<f32>) -> tensor<f32> {
  %y = ge.Sin(x = %x) : tensor<f32>
  func.return %y : tensor<f32>
}

func.func private @recursive(%x: tensor<f32>) -> tensor<f32> {
  %y = func.call @recursive(%x) : (tensor<f32>) -> tensor<f32>
  func.return %y : tensor<f32>
}
