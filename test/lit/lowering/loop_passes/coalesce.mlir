// RUN: ms-opt "%s" -p loop-coalesce | filecheck "%s"

// CHECK-LABEL: @contiguous
// CHECK: loop.parallel (%{{[0-9]+}}) in [12]
func.func @contiguous(%x: memref<3x4xf32>, %y: memref<3x4xf32> {loop.result}) {
  loop.parallel (%i, %j) in [3, 4] {
    %v = loop.load %x[%i, %j] : f32
    loop.store %v, %y[%i, %j]
  }
  func.return
}

// CHECK-LABEL: @broadcast
// CHECK: loop.parallel (%i, %j) in [3, 4]
func.func @broadcast(%x: memref<4xf32>, %y: memref<3x4xf32> {loop.result}) {
  loop.parallel (%i, %j) in [3, 4] {
    %v = loop.load %x[%j] : f32
    loop.store %v, %y[%i, %j]
  }
  func.return
}
