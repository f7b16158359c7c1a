// RUN: ms-opt %s -t upstream --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: func.func @main(%arg0: memref<2x3xi8>, %result0: memref<2xi8>)
// CHECK:       scf.parallel
// CHECK:       scf.for {{.*}} iter_args
// CHECK:       arith.maxui
// CHECK:       memref.store {{.*}}, %result0
func.func @main(%x: memref<2x3xui8>, %y: memref<2xui8> {loop.result}) {
  loop.parallel (%i) in [2] {
    %most = loop.reduce max (%j) in [3] : ui8 {
      %item = loop.load %x[%i, %j] : ui8
      loop.yield %item
    }
    loop.store %most, %y[%i]
  }
  func.return
}

// -----

func.func @main(%x: memref<f32>) {
  // expected-error @below {{loop.print has no form in MLIR's own dialects}}
  loop.print (%x) {format = "{0}"}
  func.return
}
