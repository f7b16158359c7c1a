// RUN: ms-opt "%s" -t llvm | filecheck "%s"

// CHECK: define i32 @msir_run(ptr %host, ptr %packed, ptr %workspace, ptr %buffers, ptr %dims)
// CHECK: call void %{{.*}}(ptr %host, ptr @kernel
// CHECK: call <[[LANES:[0-9]+]] x float> @llvm.fmuladd.v[[LANES]]f32(
func.func @main(%x: tensor<4x16x16x8xf32>, %w: tensor<3x3x8x32xf32>) -> tensor<4x16x16x32xf32> {
  %y = ge.Conv2D(x = %x, filter = %w) {strides = [1, 1, 1, 1], pads = [1, 1, 1, 1], formats = {filter = "HWCN"}} : tensor<4x16x16x32xf32>
  func.return %y : tensor<4x16x16x32xf32>
}
