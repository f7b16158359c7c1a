// RUN: ms-opt "%s" -p 'to-loop,loop-fuse-blocks{l2_bytes=1048576}' | filecheck "%s"

// CHECK-LABEL: @attention_is_one_kernel_for_whole_blocks_and_one_for_the_rest
// CHECK: loop.alloc : memref<2x41x24000xf32>
// CHECK: loop.parallel (%{{.*}}) in [2, 41] {
// CHECK-NEXT: loop.parallel (%{{.*}}) in [24, 1000] {
// CHECK: loop.exp
// CHECK: loop.parallel (%{{.*}}) in [24, 8] {
// CHECK: loop.parallel (%{{.*}}) in [2, 1] {
// CHECK-NEXT: loop.parallel (%{{.*}}) in [16, 1000] {
func.func @attention_is_one_kernel_for_whole_blocks_and_one_for_the_rest(%q: tensor<2x1000x8xf32>) -> tensor<2x1000x8xf32> {
  %scores = ge.BatchMatMul(x1 = %q, x2 = %q) {adj_x2 = true} : tensor<2x1000x1000xf32>
  %shares = ge.SoftmaxV2(x = %scores) : tensor<2x1000x1000xf32>
  %y = ge.BatchMatMul(x1 = %shares, x2 = %q) : tensor<2x1000x8xf32>
  func.return %y : tensor<2x1000x8xf32>
}

// CHECK-LABEL: @each_block_would_read_large_weights_again
// CHECK: loop.alloc : memref<1024x1024xf32>
func.func @each_block_would_read_large_weights_again(%x: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {
  %h = ge.MatMul(x1 = %x, x2 = %x) : tensor<1024x1024xf32>
  %y = ge.MatMul(x1 = %h, x2 = %x) : tensor<1024x1024xf32>
  func.return %y : tensor<1024x1024xf32>
}
