// RUN: ms-opt "%s" -p 'to-loop,loop-tile{bits=256 registers=16},loop-spread-rows' | filecheck "%s"

// CHECK-LABEL: @a_large_matrix
// CHECK: loop.parallel (%[[ROW:[0-9]+]], %[[SECTION:[0-9]+]]) in [128, 4] unroll [1, 4]
// CHECK: loop.load %{{.*}}[128 * %[[SECTION]] + %[[ROW]],
func.func @a_large_matrix(%w: tensor<512x512xf32>, %x: tensor<512x1xf32>) -> tensor<512x1xf32> {
  %y = ge.MatMul(x1 = %w, x2 = %x) : tensor<512x1xf32>
  func.return %y : tensor<512x1xf32>
}

// CHECK-LABEL: @a_small_matrix
// CHECK: loop.parallel (%{{[0-9]+}}) in [64] unroll [8]
func.func @a_small_matrix(%w: tensor<64x64xf32>, %x: tensor<64x1xf32>) -> tensor<64x1xf32> {
  %y = ge.MatMul(x1 = %w, x2 = %x) : tensor<64x1xf32>
  func.return %y : tensor<64x1xf32>
}
