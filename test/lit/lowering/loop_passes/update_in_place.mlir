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
