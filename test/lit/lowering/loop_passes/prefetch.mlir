// RUN: ms-opt "%s" -p 'loop-prefetch{l1_bytes=32768 l2_bytes=1048576},loop-prefetch{l1_bytes=32768 l2_bytes=1048576}' | ms-opt | filecheck "%s"

// CHECK-LABEL: @a_panel_beyond_l1
// CHECK: loop.reduce
// CHECK-NEXT: loop.prefetch %b[16 * %k + %j + 128] level 1
// CHECK-NEXT: loop.load
func.func @a_panel_beyond_l1(%a: memref<12x512xf32>, %b: memref<512x16xf32>, %y: memref<12x16xf32> {loop.result}) {
  loop.parallel (%i, %j) in [12, 16] unroll [6, 1] lanes 16 {
    %sum = loop.reduce add (%k) in [512] : f32 {
      %left = loop.load %a[%i, %k] : f32
      %right = loop.load %b[%k, %j] : f32
      %term = loop.mul %left, %right : f32
      loop.yield %term
    }
    loop.store %sum, %y[%i, %j]
  }
  func.return
}

// CHECK-LABEL: @the_next_rows_of_a_large_operand
// CHECK: loop.prefetch %a[64 * %i + 384, 6 * %k] level 2
func.func @the_next_rows_of_a_large_operand(%a: memref<6000x64xf32>, %b: memref<64x16xf32>, %y: memref<6000x16xf32> {loop.result}) {
  loop.parallel (%i, %j) in [6000, 16] unroll [6, 1] lanes 16 {
    %sum = loop.reduce add (%k) in [64] : f32 {
      %left = loop.load %a[%i, %k] : f32
      %right = loop.load %b[%k, %j] : f32
      %term = loop.mul %left, %right : f32
      loop.yield %term
    }
    loop.store %sum, %y[%i, %j]
  }
  func.return
}

// CHECK-LABEL: @a_transposed_result
// CHECK: loop.prefetch %y[12000 * %j + %i] level 2 lanes
// CHECK-NEXT: loop.reduce
func.func @a_transposed_result(%a: memref<12000x8xf32>, %b: memref<8x16xf32>, %y: memref<16x12000xf32> {loop.result}) {
  loop.parallel (%i, %j) in [12000, 16] unroll [6, 1] lanes 16 {
    %sum = loop.reduce add (%k) in [8] : f32 {
      %left = loop.load %a[%i, %k] : f32
      %right = loop.load %b[%k, %j] : f32
      %term = loop.mul %left, %right : f32
      loop.yield %term
    }
    loop.store %sum, %y[%j, %i]
  }
  func.return
}

// CHECK-LABEL: @the_next_row_during_the_second_pass
// CHECK-NOT: loop.prefetch
// CHECK: loop.parallel (%j)
// CHECK-NEXT: loop.prefetch %x[1024 * %i + %j + 1024] level 2 lines
func.func @the_next_row_during_the_second_pass(%x: memref<512x1024xf32>, %y: memref<512x1024xf32> {loop.result}) {
  loop.parallel (%i) in [512] {
    %most = loop.reduce max (%k) in [1024] lanes 16 : f32 {
      %term = loop.load %x[%i, %k] : f32
      loop.yield %term
    }
    loop.parallel (%j) in [1024] lanes 16 {
      %value = loop.load %x[%i, %j] : f32
      %shifted = loop.sub %value, %most : f32
      loop.store %shifted, %y[%i, %j]
    }
  }
  func.return
}

// CHECK-LABEL: @small_operands_are_cached_already
// CHECK-NOT: loop.prefetch
func.func @small_operands_are_cached_already(%a: memref<12x8xf32>, %b: memref<8x16xf32>, %y: memref<12x16xf32> {loop.result}) {
  loop.parallel (%i, %j) in [12, 16] unroll [6, 1] lanes 16 {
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

// CHECK-LABEL: @few_rows_are_cached_already
// CHECK-NOT: loop.prefetch
func.func @few_rows_are_cached_already(%x: memref<8x1024xf32>, %y: memref<8x1024xf32> {loop.result}) {
  loop.parallel (%i) in [8] {
    %most = loop.reduce max (%k) in [1024] lanes 16 : f32 {
      %term = loop.load %x[%i, %k] : f32
      loop.yield %term
    }
    loop.parallel (%j) in [1024] lanes 16 {
      %value = loop.load %x[%i, %j] : f32
      %shifted = loop.sub %value, %most : f32
      loop.store %shifted, %y[%i, %j]
    }
  }
  func.return
}
