// RUN: ms-opt "%s" -p loop-balance-tails | ms-opt | filecheck "%s"

// CHECK-LABEL: @six_and_two_become_four_and_four
// CHECK: unroll [6, 1] tails [4, 0] lanes 16
func.func @six_and_two_become_four_and_four(%a: memref<20x8xf32>, %b: memref<8x16xf32>, %y: memref<20x16xf32> {loop.result}) {
  loop.parallel (%i, %j) in [20, 16] unroll [6, 1] lanes 16 {
    %sum = loop.reduce add (%k) in [8] : f32 {
      %left = loop.load %a[%i, %k] : f32
      %right = loop.load %b[%k, %j] : f32
      %term = loop.mul %left, %right : f32
      loop.yield %term
    }
    loop.store %sum, %y[%i, %j]
  }
  func.return
}

// CHECK-LABEL: @a_long_remainder_stays
// CHECK-NOT: tails
func.func @a_long_remainder_stays(%a: memref<22x8xf32>, %b: memref<8x16xf32>, %y: memref<22x16xf32> {loop.result}) {
  loop.parallel (%i, %j) in [22, 16] unroll [6, 1] lanes 16 {
    %sum = loop.reduce add (%k) in [8] : f32 {
      %left = loop.load %a[%i, %k] : f32
      %right = loop.load %b[%k, %j] : f32
      %term = loop.mul %left, %right : f32
      loop.yield %term
    }
    loop.store %sum, %y[%i, %j]
  }
  func.return
}

// CHECK-LABEL: @threads_take_whole_tiles
// CHECK-NOT: tails
func.func @threads_take_whole_tiles(%a: memref<20x8xf32>, %b: memref<8x16xf32>, %y: memref<20x16xf32> {loop.result}) {
  loop.parallel (%i, %j) in [20, 16] unroll [6, 1] lanes 16 threads 1 {
    %sum = loop.reduce add (%k) in [8] : f32 {
      %left = loop.load %a[%i, %k] : f32
      %right = loop.load %b[%k, %j] : f32
      %term = loop.mul %left, %right : f32
      loop.yield %term
    }
    loop.store %sum, %y[%i, %j]
  }
  func.return
}
