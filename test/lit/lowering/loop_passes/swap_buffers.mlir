// RUN: ms-opt "%s" -p loop-swap-buffers | filecheck "%s"

// CHECK-LABEL: @the_second_trip_writes_the_state
// CHECK: loop.store %v, %next[%i]
// CHECK-DAG: %[[OLD:.*]] = loop.view %next
// CHECK-DAG: %[[NEW:.*]] = loop.view %state
// CHECK: scf.if
// CHECK: loop.load %[[OLD]][
// CHECK-NEXT: loop.store %{{.*}}, %[[NEW]][
// CHECK: else
// CHECK-NEXT: loop.copy %next, %state
func.func @the_second_trip_writes_the_state(%go: memref<i1>, %state: memref<5000xf32> {loop.result}) {
  scf.while () : () -> () {
    %flag = loop.load %go[] : i1
    scf.condition(%flag)
  } do {
    %next = loop.alloc : memref<5000xf32>
    loop.parallel (%i) in [5000] {
      %v = loop.load %state[4999 - %i] : f32
      loop.store %v, %next[%i]
    }
    loop.copy %next, %state
    scf.yield
  }
  func.return
}

// CHECK-LABEL: @the_state_is_read_after_the_copy
// CHECK-NOT: scf.if
func.func @the_state_is_read_after_the_copy(%go: memref<i1>, %state: memref<5000xf32> {loop.result}) {
  scf.while () : () -> () {
    %flag = loop.load %go[] : i1
    scf.condition(%flag)
  } do {
    %next = loop.alloc : memref<5000xf32>
    loop.copy %next, %state
    loop.print (%state) {format = "{0}"}
    scf.yield
  }
  func.return
}
