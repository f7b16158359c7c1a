// RUN: ms-opt "%s" -p loop-skip-zeros | ms-opt | filecheck "%s"

// CHECK-LABEL: @a_masked_exponential_may_vanish
// CHECK:      %[[FLAGS:.*]] = loop.alloc : memref<64x4xi1>
// CHECK:      loop.abs
// CHECK:      loop.not_equal
// CHECK:      %[[ZEROS:.*]] = loop.alloc : memref<4x32xf32>
// CHECK:      loop.reduce add ({{.*}}) in [4] : f32 {
// CHECK-NEXT:   %[[PART:.*]] = loop.reduce add ({{.*}}) in [128] : f32 {
// CHECK:        %[[FLAG:.*]] = loop.load %[[FLAGS]]
// CHECK-NEXT:   %[[ZERO:.*]] = loop.load %[[ZEROS]]
// CHECK-NEXT:   loop.select %[[FLAG]], %[[PART]], %[[ZERO]]
func.func @a_masked_exponential_may_vanish(%x: memref<64x512xf32>, %mask: memref<512xf32>, %v: memref<512x32xf32>, %y: memref<64x32xf32> {loop.result}) {
  %weights = loop.alloc : memref<64x512xf32>
  loop.parallel (%i, %k) in [64, 512] {
    %score = loop.load %x[%i, %k] : f32
    %bias = loop.load %mask[%k] : f32
    %masked = loop.add %score, %bias : f32
    %weight = loop.exp %masked : f32
    loop.store %weight, %weights[%i, %k]
  }
  loop.parallel (%i, %j) in [64, 32] unroll [4, 1] lanes 32 {
    %sum = loop.reduce add (%k) in [512] : f32 {
      %a = loop.load %weights[%i, %k] : f32
      %b = loop.load %v[%k, %j] : f32
      %product = loop.mul %a, %b : f32
      loop.yield %product
    }
    loop.store %sum, %y[%i, %j]
  }
  func.return
}

// CHECK-LABEL: @without_a_mask_it_is_dense
// CHECK-NOT: loop.select
func.func @without_a_mask_it_is_dense(%x: memref<64x512xf32>, %v: memref<512x32xf32>, %y: memref<64x32xf32> {loop.result}) {
  %weights = loop.alloc : memref<64x512xf32>
  loop.parallel (%i, %k) in [64, 512] {
    %score = loop.load %x[%i, %k] : f32
    %weight = loop.exp %score : f32
    loop.store %weight, %weights[%i, %k]
  }
  loop.parallel (%i, %j) in [64, 32] unroll [4, 1] lanes 32 {
    %sum = loop.reduce add (%k) in [512] : f32 {
      %a = loop.load %weights[%i, %k] : f32
      %b = loop.load %v[%k, %j] : f32
      %product = loop.mul %a, %b : f32
      loop.yield %product
    }
    loop.store %sum, %y[%i, %j]
  }
  func.return
}
