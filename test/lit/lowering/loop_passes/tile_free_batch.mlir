// RUN: ms-opt %s -p 'to-native{bits=256 registers=16 l1_bytes=32768 l2_bytes=524288 features=avx2,f16c}' | filecheck %s

// A batch may be 1, so the tile's rows come from the static width, and its lanes suit those rows.
// CHECK: in [{{.*}}7, 24] unroll [{{[1, ]*}}4, 1] lanes 24
func.func @main(
  %x: tensor<?x96x8x8xf32, #ge.dims<[b]>>, %w: tensor<96x96x2x2xf32> {ge.weight = "w"}
) -> tensor<?x96x7x7xf32, #ge.dims<[b]>> {
  %y = ge.Conv2D(x = %x, filter = %w) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0], data_format = "NCHW"} : tensor<?x96x7x7xf32, #ge.dims<[b]>>
  func.return %y : tensor<?x96x7x7xf32, #ge.dims<[b]>>
}
