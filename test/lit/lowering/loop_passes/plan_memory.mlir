// RUN: ms-opt "%s" -p loop-plan-memory | filecheck "%s"

// CHECK-LABEL: @a_dead_buffer_is_reused
// CHECK: %a = loop.alloc {offset = 0 : i64}
// CHECK: %b = loop.alloc {offset = 64 : i64}
// CHECK: %c = loop.alloc {offset = 0 : i64}
func.func @a_dead_buffer_is_reused(%x: memref<16xf32>) {
  %a = loop.alloc : memref<16xf32>
  %b = loop.alloc : memref<16xf32>
  %c = loop.alloc : memref<16xf32>
  loop.copy %x, %a
  loop.copy %a, %b
  loop.copy %b, %c
  func.return
}

// CHECK-LABEL: @what_a_loop_reads_lives_to_its_end
// CHECK: %a = loop.alloc {offset = 0 : i64}
// CHECK: %b = loop.alloc {offset = 64 : i64}
func.func @what_a_loop_reads_lives_to_its_end(%x: memref<i1>) {
  %a = loop.alloc : memref<i1>
  loop.copy %x, %a
  scf.while () : () -> () {
    %flag = loop.load %a[] : i1
    scf.condition(%flag)
  } do {
    %b = loop.alloc : memref<i1>
    loop.copy %x, %b
    scf.yield
  }
  func.return
}
