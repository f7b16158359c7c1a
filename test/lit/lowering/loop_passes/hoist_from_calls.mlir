// RUN: ms-opt "%s" -p loop-hoist-from-calls | filecheck "%s"

// Only the call on a weight runs its copy of the kernel once.
// CHECK-LABEL: @main
// CHECK: loop.once
// CHECK: loop.exp
// CHECK: loop.store %{{.*}}, %[[FIRST:[a-z0-9_]+]]
// CHECK: func.call @layer(%[[FIRST]],
// CHECK: loop.exp
// CHECK: loop.store %{{.*}}, %[[SECOND:[a-z0-9_]+]]
// CHECK: func.call @layer(%[[SECOND]],
// CHECK-LABEL: private @layer
// CHECK-NOT: loop.exp
// CHECK: loop.mul
func.func @main(%x: memref<4xf32>, %w: memref<4xf32> {ge.weight = "w"}, %y: memref<4xf32> {loop.result}) {
  %h = loop.alloc : memref<4xf32>
  func.call @layer(%x, %w, %h) : (memref<4xf32>, memref<4xf32>, memref<4xf32>) -> ()
  func.call @layer(%h, %x, %y) : (memref<4xf32>, memref<4xf32>, memref<4xf32>) -> ()
  func.return
}
func.func private @layer(%x: memref<4xf32>, %w: memref<4xf32> {ge.weight = "w"}, %y: memref<4xf32> {loop.result}) {
  %scales = loop.alloc : memref<4xf32>
  loop.parallel (%i) in [4] {
    %a = loop.load %w[%i] : f32
    %e = loop.exp %a : f32
    loop.store %e, %scales[%i]
  }
  loop.parallel (%i) in [4] {
    %a = loop.load %x[%i] : f32
    %b = loop.load %scales[%i] : f32
    %p = loop.mul %a, %b : f32
    loop.store %p, %y[%i]
  }
  func.return
}
