// RUN: ms-opt "%s" -p loop-update-in-place | filecheck "%s"

// CHECK-LABEL: @each_point_reads_its_own_element
// CHECK: loop.store %w, %state[%i]
// CHECK-NOT: loop.copy
func.func @each_point_reads_its_own_element(%state: memref<8xf32> {loop.result}) {
  %next = loop.alloc : memref<8xf32>
  loop.parallel (%i) in [8] {
    %v = loop.load %state[%i] : f32
    %w = loop.exp %v : f32
    loop.store %w, %next[%i]
  }
  loop.copy %next, %state
  func.return
}

// CHECK-LABEL: @points_read_each_others
// CHECK: loop.copy %next, %state
func.func @points_read_each_others(%state: memref<8xf32> {loop.result}) {
  %next = loop.alloc : memref<8xf32>
  loop.parallel (%i) in [8] {
    %v = loop.load %state[7 - %i] : f32
    loop.store %v, %next[%i]
  }
  loop.copy %next, %state
  func.return
}

// CHECK-LABEL: @each_arm_updates_in_place
// CHECK-NOT: loop.copy
// CHECK: loop.store %{{.*}}, %state[3]
// CHECK-NOT: loop.copy
func.func @each_arm_updates_in_place(%flag: memref<i1>, %state: memref<8xf32> {loop.result}, %y: memref<8xf32> {loop.result}) {
  %next = loop.alloc : memref<8xf32>
  %taken = loop.load %flag[] : i1
  scf.if %taken {
    loop.copy %state, %next
    loop.parallel () in [] {
      %one = loop.constant "1.0" : f32
      loop.store %one, %next[3]
    }
  } else {
    loop.copy %state, %next
  }
  loop.copy %next, %state
  func.return
}

// CHECK-LABEL: @the_old_value_is_read_after_the_branch
// CHECK: loop.store %{{.*}}, %next[3]
// CHECK: loop.copy %next, %state
func.func @the_old_value_is_read_after_the_branch(%flag: memref<i1>, %state: memref<8xf32> {loop.result}, %y: memref<8xf32> {loop.result}) {
  %next = loop.alloc : memref<8xf32>
  %taken = loop.load %flag[] : i1
  scf.if %taken {
    loop.copy %state, %next
    loop.parallel () in [] {
      %one = loop.constant "1.0" : f32
      loop.store %one, %next[3]
    }
  } else {
    loop.copy %state, %next
  }
  loop.copy %state, %y
  loop.copy %next, %state
  func.return
}
