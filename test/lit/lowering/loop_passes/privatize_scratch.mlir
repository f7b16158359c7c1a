// RUN: ms-opt "%s" -p loop-privatize-scratch,loop-plan-memory | ms-opt | filecheck "%s"

// CHECK-LABEL: @each_block_has_its_own_slice
// CHECK-NEXT: loop.parallel (%block)
// CHECK-NEXT: %[[OWN:.*]] = loop.alloc {offset = 0 : i64} : memref<8xf32>
// CHECK: loop.store %value, %[[OWN]][%i]
// CHECK: loop.load %[[OWN]][- %j + 7]
func.func @each_block_has_its_own_slice(%x: memref<40x8xf32>, %y: memref<40x8xf32> {loop.result}) {
  %scratch = loop.alloc : memref<40x8xf32>
  loop.parallel (%block) in [40] {
    loop.parallel (%i) in [8] {
      %value = loop.load %x[%block, %i] : f32
      loop.store %value, %scratch[%block, %i]
    }
    loop.parallel (%j) in [8] {
      %mirrored = loop.load %scratch[%block, 7 - %j] : f32
      loop.store %mirrored, %y[%block, %j]
    }
  }
  func.return
}

// CHECK-LABEL: @the_buffer_is_read_afterwards
// CHECK-NEXT: loop.alloc {offset = 0 : i64} : memref<40x8xf32>
// CHECK-NOT: loop.alloc
func.func @the_buffer_is_read_afterwards(%x: memref<40x8xf32>, %y: memref<40x8xf32> {loop.result}) {
  %scratch = loop.alloc : memref<40x8xf32>
  loop.parallel (%block) in [40] {
    loop.parallel (%i) in [8] {
      %value = loop.load %x[%block, %i] : f32
      loop.store %value, %scratch[%block, %i]
    }
    loop.parallel (%j) in [8] {
      %mirrored = loop.load %scratch[%block, 7 - %j] : f32
      loop.store %mirrored, %y[%block, %j]
    }
  }
  loop.copy %scratch, %y
  func.return
}
