// RUN: ms-opt "%s" -p to-loop,loop-fuse | filecheck "%s"

// CHECK-LABEL: @a_result_that_is_used_again
// CHECK: %[[E:.*]] = loop.exp
// CHECK-NEXT: loop.store %[[E]]
// CHECK-NEXT: loop.sin %[[E]]
func.func @a_result_that_is_used_again(%x: tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>) {
  %e = ge.Exp(x = %x) : tensor<4x4xf32>
  %y = ge.Sin(x = %e) : tensor<4x4xf32>
  func.return %e, %y : tensor<4x4xf32>, tensor<4x4xf32>
}

// CHECK-LABEL: @other_points_are_needed
// CHECK-COUNT-2: loop.parallel
func.func @other_points_are_needed(%x: tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>) {
  %perm = ge.Const() {value = dense<[1, 0]> : tensor<2xi32>} : tensor<2xi32>
  %e = ge.Exp(x = %x) : tensor<4x4xf32>
  %y = ge.Transpose(x = %e, perm = %perm) : tensor<4x4xf32>
  func.return %e, %y : tensor<4x4xf32>, tensor<4x4xf32>
}
