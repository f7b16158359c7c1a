// RUN: ms-opt %s --split-input-file --pass-pipeline='builtin.module(func.func(cse, canonicalize))' --print-debuginfo | filecheck %s
// RUN: ms-opt %s --split-input-file --cse --canonicalize --print-debuginfo | filecheck %s

// CHECK-LABEL: @main
// CHECK-NEXT:  [[E:%.*]] = ge.Exp({{.*}} loc(callsite("net.py":3:9 at "train.py":7:1))
// CHECK-NEXT:  ge.Add(x1 = [[E]], x2 = [[E]])
// CHECK-NEXT:  func.return
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %a = ge.Exp(x = %x) : tensor<2xf32> loc(#loc2)
  %b = ge.Exp(x = %x) : tensor<2xf32>
  %dead = ge.Neg(x = %x) : tensor<2xf32>
  %y = ge.Add(x1 = %a, x2 = %b) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
#loc = loc("net.py":3:9)
#loc1 = loc("train.py":7:1)
#loc2 = loc(callsite(#loc at #loc1))

// -----

// CHECK-LABEL: @main
// CHECK:       scf.while
// CHECK:       [[ONE:%.*]] = loop.constant "1.0"
// CHECK-NEXT:  loop.add [[ONE]], [[ONE]]
// CHECK:       loop.print
func.func @main(%go: memref<i1>, %y: memref<f32> {loop.result}) {
  scf.while : () -> () {
    %again = loop.load %go[] : i1
    scf.condition(%again)
  } do {
    loop.parallel () in [] {
      %a = loop.constant "1.0" : f32
      %b = loop.constant "1.0" : f32
      %sum = loop.add %a, %b : f32
      loop.store %sum, %y[]
    }
    loop.print (%y) {format = "{0}"}
    scf.yield
  }
  func.return
}
