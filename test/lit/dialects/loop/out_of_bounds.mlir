// RUN: not ms-opt "%s" 2>&1 | filecheck "%s"

// CHECK: out_of_bounds.mlir:6:5: error: subscript 0 runs from 1 to 4, outside an extent of 4
func.func @main(%x: memref<4xf32>) {
  loop.parallel (%i) in [4] {
    %v = loop.load %x[%i + 1] : f32
  }
  func.return
}
