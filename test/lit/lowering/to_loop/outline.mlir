// RUN: ms-opt "%s" -p 'convert-ge-to-loop{outline=true}' | filecheck "%s"
// RUN: ms-opt "%s" -p 'convert-ge-to-loop{outline=true},to-native' | filecheck "%s" --check-prefix NATIVE

// The cut is after the activation, which stays fused with its product.
// CHECK-LABEL: @main
// CHECK-NOT: loop.parallel
// CHECK-COUNT-8: func.call @layer.1
// CHECK: func.func private @layer.1({{.*}}ge.weight{{.*}}loop.result
// CHECK: loop.reduce
// CHECK-NOT: loop.store
// CHECK: loop.tanh

// Each weight is packed once, ahead of the calls.
// NATIVE-LABEL: @main
// NATIVE: loop.once
// NATIVE-COUNT-8: loop.parallel
// NATIVE-COUNT-8: func.call @layer.1
// NATIVE-NOT: loop.once
func.func @main(%x0: tensor<512x512xf32>, %w0: tensor<512x512xf32> {ge.weight = "w0"}, %w1: tensor<512x512xf32> {ge.weight = "w1"}, %w2: tensor<512x512xf32> {ge.weight = "w2"}, %w3: tensor<512x512xf32> {ge.weight = "w3"}, %w4: tensor<512x512xf32> {ge.weight = "w4"}, %w5: tensor<512x512xf32> {ge.weight = "w5"}, %w6: tensor<512x512xf32> {ge.weight = "w6"}, %w7: tensor<512x512xf32> {ge.weight = "w7"}) -> tensor<512x512xf32> {
  %p0 = ge.MatMul(x1 = %x0, x2 = %w0) {transpose_x2 = true} : tensor<512x512xf32>
  %x1 = ge.Tanh(x = %p0) : tensor<512x512xf32>
  %p1 = ge.MatMul(x1 = %x1, x2 = %w1) {transpose_x2 = true} : tensor<512x512xf32>
  %x2 = ge.Tanh(x = %p1) : tensor<512x512xf32>
  %p2 = ge.MatMul(x1 = %x2, x2 = %w2) {transpose_x2 = true} : tensor<512x512xf32>
  %x3 = ge.Tanh(x = %p2) : tensor<512x512xf32>
  %p3 = ge.MatMul(x1 = %x3, x2 = %w3) {transpose_x2 = true} : tensor<512x512xf32>
  %x4 = ge.Tanh(x = %p3) : tensor<512x512xf32>
  %p4 = ge.MatMul(x1 = %x4, x2 = %w4) {transpose_x2 = true} : tensor<512x512xf32>
  %x5 = ge.Tanh(x = %p4) : tensor<512x512xf32>
  %p5 = ge.MatMul(x1 = %x5, x2 = %w5) {transpose_x2 = true} : tensor<512x512xf32>
  %x6 = ge.Tanh(x = %p5) : tensor<512x512xf32>
  %p6 = ge.MatMul(x1 = %x6, x2 = %w6) {transpose_x2 = true} : tensor<512x512xf32>
  %x7 = ge.Tanh(x = %p6) : tensor<512x512xf32>
  %p7 = ge.MatMul(x1 = %x7, x2 = %w7) {transpose_x2 = true} : tensor<512x512xf32>
  %x8 = ge.Tanh(x = %p7) : tensor<512x512xf32>
  func.return %x8 : tensor<512x512xf32>
}
