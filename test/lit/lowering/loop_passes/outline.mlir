// RUN: ms-opt "%s" --split-input-file -p 'to-loop,loop-outline{least=2}' | filecheck "%s"
// RUN: ms-opt "%s" --split-input-file -p 'to-loop,loop-outline{least=2},to-native' | filecheck "%s" --check-prefix NATIVE

// Each call gets a pack of its own weight, and the layer packs nothing.
// CHECK-LABEL: @main
// CHECK-NOT: loop.parallel
// CHECK-COUNT-3: func.call @layer.1
// CHECK: func.func private @layer.1({{.*}}ge.weight{{.*}}loop.result
// CHECK: loop.tanh
// NATIVE-LABEL: @main
// NATIVE: loop.once
// NATIVE-COUNT-3: loop.parallel
// NATIVE-COUNT-3: func.call @layer.1
// NATIVE-NOT: loop.once
// NATIVE: -----
func.func @main(%x: tensor<64x64xf32>, %a: tensor<64x64xf32> {ge.weight = "a"}, %b: tensor<64x64xf32> {ge.weight = "b"}, %c: tensor<64x64xf32> {ge.weight = "c"}) -> tensor<64x64xf32> {
  %p = ge.MatMul(x1 = %x, x2 = %a) : tensor<64x64xf32>
  %q = ge.Tanh(x = %p) : tensor<64x64xf32>
  %r = ge.MatMul(x1 = %q, x2 = %b) : tensor<64x64xf32>
  %s = ge.Tanh(x = %r) : tensor<64x64xf32>
  %t = ge.MatMul(x1 = %s, x2 = %c) : tensor<64x64xf32>
  %y = ge.Tanh(x = %t) : tensor<64x64xf32>
  func.return %y : tensor<64x64xf32>
}

// -----

// Small layers that do not depend on each other are left for streams.
// CHECK-LABEL: @independent
// CHECK-NOT: func.call
func.func @independent(%a: tensor<8xf32>, %b: tensor<8xf32>, %c: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) {
  %x = ge.Tanh(x = %a) : tensor<8xf32>
  %y = ge.Tanh(x = %b) : tensor<8xf32>
  %z = ge.Tanh(x = %c) : tensor<8xf32>
  func.return %x, %y, %z : tensor<8xf32>, tensor<8xf32>, tensor<8xf32>
}
