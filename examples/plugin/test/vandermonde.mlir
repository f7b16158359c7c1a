// RUN: ms-opt %s -p convert-ge-to-loop | filecheck %s --check-prefix NEST
// RUN: ms-opt %s -p convert-ge-to-loop --run --backend interp | filecheck %s
// RUN: ms-opt %s -p convert-ge-to-loop --run --backend numpy | filecheck %s
// RUN: ms-opt %s -p convert-ge-to-loop --run --backend native | filecheck %s

// The coefficients are packed with the polynomials last, where the lanes read them.
// NEST: %[[PACKED:.*]] = loop.alloc : memref<3x2xf32>
// NEST: loop.parallel (%[[I:.*]], %[[J:.*]]) in [3, 2] unroll [2, 1] lanes 16 threads 1 manual {
// NEST: loop.reduce add (%[[K:.*]]) in [3]
// NEST: loop.load %[[PACKED]][%[[K]], %[[J]]]

// 1 + 2x + 3x² and 5 - x² at 0, 1 and -2
// CHECK: [1. 5.]
// CHECK-NEXT: [6. 4.]
// CHECK-NEXT: [9. 1.]
func.func @main() -> tensor<3x2xf32> {
  %x = ge.Const() {value = dense<[0.0, 1.0, -2.0]> : tensor<3xf32>} : tensor<3xf32>
  %c = ge.Const() {value = dense<[[1.0, 2.0, 3.0], [5.0, 0.0, -1.0]]> : tensor<2x3xf32>} : tensor<2x3xf32>
  %y = ge.VandermondeProduct(x = %x, c = %c) : tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}
