// RUN: ms-opt "%s" -p loop-predicate-updates,loop-predicate-updates | filecheck "%s"

// CHECK-LABEL: @an_invariant_condition_is_tested_once
// CHECK: loop.parallel () in []
// CHECK-NEXT: %[[SAME:.*]] = loop.load %flags[3]
// CHECK-NEXT: loop.store %[[SAME]], %[[FLAG:.*]][]
// CHECK: %[[NEEDED:.*]] = loop.load %[[FLAG]][]
// CHECK-NEXT: scf.if %[[NEEDED]]
// CHECK-NEXT: loop.parallel (%{{.*}}) in [8]
// CHECK-NOT: scf.if
func.func @an_invariant_condition_is_tested_once(%go: memref<i1>, %flags: memref<8xi1>, %new: memref<8xf32>, %row: memref<8xf32>) {
  scf.while () : () -> () {
    %more = loop.load %go[] : i1
    scf.condition(%more)
  } do {
    loop.parallel (%j) in [8] {
      %same = loop.load %flags[3] : i1
      %then = loop.load %new[%j] : f32
      %otherwise = loop.load %row[%j] : f32
      %next = loop.select %same, %then, %otherwise : f32
      loop.store %next, %row[%j]
    }
    scf.yield
  }
  func.return
}

// CHECK-LABEL: @a_condition_for_each_point_stays
// CHECK-NOT: scf.if
func.func @a_condition_for_each_point_stays(%go: memref<i1>, %flags: memref<8xi1>, %new: memref<8xf32>, %row: memref<8xf32>) {
  scf.while () : () -> () {
    %more = loop.load %go[] : i1
    scf.condition(%more)
  } do {
    loop.parallel (%j) in [8] {
      %same = loop.load %flags[%j] : i1
      %then = loop.load %new[%j] : f32
      %otherwise = loop.load %row[%j] : f32
      %next = loop.select %same, %then, %otherwise : f32
      loop.store %next, %row[%j]
    }
    scf.yield
  }
  func.return
}

// CHECK-LABEL: @another_value_must_be_stored
// CHECK-NOT: scf.if
func.func @another_value_must_be_stored(%go: memref<i1>, %flags: memref<8xi1>, %new: memref<8xf32>, %row: memref<8xf32>) {
  scf.while () : () -> () {
    %more = loop.load %go[] : i1
    scf.condition(%more)
  } do {
    loop.parallel (%j) in [8] {
      %same = loop.load %flags[3] : i1
      %then = loop.load %new[%j] : f32
      %otherwise = loop.load %new[7] : f32
      %next = loop.select %same, %then, %otherwise : f32
      loop.store %next, %row[%j]
    }
    scf.yield
  }
  func.return
}
