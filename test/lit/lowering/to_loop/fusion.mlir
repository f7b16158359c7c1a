// RUN: ms-opt "%s" -p convert-ge-to-loop | filecheck "%s"

// CHECK-LABEL: @a_product_and_its_epilogue_are_one_nest
// CHECK-NEXT: loop.parallel
// CHECK-NEXT: loop.reduce add
// CHECK: loop.tanh
// CHECK-NOT: loop.parallel
func.func @a_product_and_its_epilogue_are_one_nest(%a: tensor<8x5xf32>, %b: tensor<5x7xf32>) -> tensor<8x7xf32> {
  %p = ge.MatMul(x1 = %a, x2 = %b) : tensor<8x7xf32>
  %y = ge.Tanh(x = %p) : tensor<8x7xf32>
  func.return %y : tensor<8x7xf32>
}

// CHECK-LABEL: @softmax_is_one_nest
// CHECK-NEXT: loop.parallel (%{{.*}}) in [8] {
// CHECK-NEXT: loop.reduce max
// CHECK: loop.reduce add
// CHECK-NOT: loop.alloc
func.func @softmax_is_one_nest(%x: tensor<8x5xf32>) -> tensor<8x5xf32> {
  %y = ge.SoftmaxV2(x = %x) : tensor<8x5xf32>
  func.return %y : tensor<8x5xf32>
}

// CHECK-LABEL: @a_transpose_is_a_subscript
// CHECK-NEXT: loop.parallel (%[[I:.*]], %[[J:.*]]) in [5, 8]
// CHECK-NEXT: loop.load %{{.*}}[%[[J]], %[[I]]]
// CHECK-NEXT: loop.exp
func.func @a_transpose_is_a_subscript(%x: tensor<8x5xf32>) -> tensor<5x8xf32> {
  %perm = ge.Const() {value = dense<[1, 0]> : tensor<2xi32>} : tensor<2xi32>
  %t = ge.Transpose(x = %x, perm = %perm) : tensor<5x8xf32>
  %y = ge.Exp(x = %t) : tensor<5x8xf32>
  func.return %y : tensor<5x8xf32>
}

// CHECK-LABEL: @a_shifted_argument_is_computed_again
// CHECK-NOT: loop.alloc : memref<40x20xf32>
// CHECK-COUNT-2: loop.sub
func.func @a_shifted_argument_is_computed_again(%x: tensor<40x20xf32>, %mean: tensor<20xf32>) -> (tensor<40x20xf32>, tensor<40x20xf32>) {
  %centred = ge.Sub(x1 = %x, x2 = %mean) : tensor<40x20xf32>
  %a = ge.Exp(x = %centred) : tensor<40x20xf32>
  %b = ge.Sin(x = %centred) : tensor<40x20xf32>
  func.return %a, %b : tensor<40x20xf32>, tensor<40x20xf32>
}

// CHECK-LABEL: @a_remainder_is_in_range_unless_its_divisor_is_too_large
// CHECK-NOT: shape (5,)
// CHECK: loop.assert {{.*}}shape (4,)
// CHECK-NOT: loop.assert
func.func @a_remainder_is_in_range_unless_its_divisor_is_too_large(%x: tensor<5xf32>, %z: tensor<4xf32>, %i: tensor<1xi64>) -> (tensor<f32>, tensor<f32>) {
  %five = ge.Const() {value = dense<5> : tensor<i64>} : tensor<i64>
  %at = ge.FloorMod(x1 = %i, x2 = %five) : tensor<1xi64>
  %a = ge.GatherNd(x = %x, indices = %at) : tensor<f32>
  %b = ge.GatherNd(x = %z, indices = %at) : tensor<f32>
  func.return %a, %b : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @what_a_product_reads_often_is_stored
// CHECK-NEXT: %[[STORED:.*]] = loop.alloc
// CHECK: loop.exp
// CHECK: loop.reduce add
// CHECK-NEXT: loop.load %[[STORED]]
func.func @what_a_product_reads_often_is_stored(%a: tensor<8x5xf32>, %b: tensor<5x7xf32>) -> tensor<8x7xf32> {
  %e = ge.Exp(x = %a) : tensor<8x5xf32>
  %y = ge.MatMul(x1 = %e, x2 = %b) : tensor<8x7xf32>
  func.return %y : tensor<8x7xf32>
}

// CHECK-LABEL: @what_follows_a_product_joins_it_and_is_not_computed_twice
// CHECK: loop.reduce add
// CHECK: loop.select
// CHECK: loop.reduce max
// CHECK-NOT: loop.select
func.func @what_follows_a_product_joins_it_and_is_not_computed_twice(%a: tensor<8x5xf32>, %b: tensor<5x7xf32>, %mask: tensor<8x7xi1>, %low: tensor<f32>) -> tensor<8x7xf32> {
  %scores = ge.MatMul(x1 = %a, x2 = %b) : tensor<8x7xf32>
  %masked = ge.SelectV2(condition = %mask, then = %low, else = %scores) : tensor<8x7xf32>
  %y = ge.SoftmaxV2(x = %masked) : tensor<8x7xf32>
  func.return %y : tensor<8x7xf32>
}
