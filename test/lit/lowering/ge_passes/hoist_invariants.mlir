// RUN: ms-opt "%s" -p ge-hoist-invariants | filecheck "%s"

// What varies, what may fail, what has an effect, and what costs nothing in place all stay.
// CHECK-LABEL: @main
// CHECK-NEXT: %sine = ge.Sin
// CHECK-NEXT: %square = ge.Mul
// CHECK-NEXT: scf.while
// CHECK: ^bb
// CHECK-NEXT: ge.GatherNd
// CHECK-NEXT: ge.Print
// CHECK-NEXT: ge.Const
// CHECK-NEXT: ge.BroadcastTo
// CHECK-NEXT: ge.Add
func.func @main(%go: tensor<i1>, %x: tensor<2xf32>, %at: tensor<1xi64>) -> tensor<2xf32> {
  %y = scf.while (%sum = %x) : (tensor<2xf32>) -> tensor<2xf32> {
    %flag = tensor.extract %go[] : tensor<i1>
    scf.condition(%flag) %sum : tensor<2xf32>
  } do {
  ^bb0(%old: tensor<2xf32>):
    %sine = ge.Sin(x = %x) : tensor<2xf32>
    %item = ge.GatherNd(x = %x, indices = %at) : tensor<f32>
    %square = ge.Mul(x1 = %sine, x2 = %sine) : tensor<2xf32>
    ge.Print(x = [%x]) {format = "{0}"}
    %shape = ge.Const() {value = dense<[9, 2]> : tensor<2xi32>} : tensor<2xi32>
    %rows = ge.BroadcastTo(x = %x, shape = %shape) : tensor<9x2xf32>
    %new = ge.Add(x1 = %old, x2 = %square) : tensor<2xf32>
    scf.yield %new : tensor<2xf32>
  }
  func.return %y : tensor<2xf32>
}
