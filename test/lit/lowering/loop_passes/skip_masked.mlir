// RUN: ms-opt "%s" -p loop-skip-masked | ms-opt | filecheck "%s"

// CHECK-LABEL: @a_mask_discards_the_sum
// CHECK: in [64] skip_masked : f32
func.func @a_mask_discards_the_sum(%x: memref<8x64xf32>, %mask: memref<8xi1>, %y: memref<8xf32> {loop.result}) {
  loop.parallel (%i) in [8] {
    %sum = loop.reduce add (%k) in [64] : f32 {
      %term = loop.load %x[%i, %k] : f32
      loop.yield %term
    }
    %root = loop.sqrt %sum : f32
    %keep = loop.load %mask[%i] : i1
    %fill = loop.constant "-inf" : f32
    %chosen = loop.select %keep, %root, %fill : f32
    loop.store %chosen, %y[%i]
  }
  func.return
}

// CHECK-LABEL: @both_arms_need_the_sum
// CHECK-NOT: skip_masked
func.func @both_arms_need_the_sum(%x: memref<8x64xf32>, %mask: memref<8xi1>, %y: memref<8xf32> {loop.result}) {
  loop.parallel (%i) in [8] {
    %sum = loop.reduce add (%k) in [64] : f32 {
      %term = loop.load %x[%i, %k] : f32
      loop.yield %term
    }
    %root = loop.sqrt %sum : f32
    %keep = loop.load %mask[%i] : i1
    %chosen = loop.select %keep, %root, %sum : f32
    loop.store %chosen, %y[%i]
  }
  func.return
}

// CHECK-LABEL: @a_short_sum_is_cheaper_than_the_test
// CHECK-NOT: skip_masked
func.func @a_short_sum_is_cheaper_than_the_test(%x: memref<8x4xf32>, %mask: memref<8xi1>, %y: memref<8xf32> {loop.result}) {
  loop.parallel (%i) in [8] {
    %sum = loop.reduce add (%k) in [4] : f32 {
      %term = loop.load %x[%i, %k] : f32
      loop.yield %term
    }
    %keep = loop.load %mask[%i] : i1
    %fill = loop.constant "-inf" : f32
    %chosen = loop.select %keep, %sum, %fill : f32
    loop.store %chosen, %y[%i]
  }
  func.return
}
