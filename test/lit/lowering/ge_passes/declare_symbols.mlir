// RUN: ms-opt "%s" -p ge-declare-symbols --split-input-file | filecheck "%s"

// CHECK-LABEL: @extents_that_must_be_equal_share_a_symbol
// CHECK-SAME: ge.symbols = #ge.symbols<[s0]>
// CHECK-NEXT: ge.Add{{.*}} : tensor<?xf32, #ge.dims<[s0]>>
func.func @extents_that_must_be_equal_share_a_symbol(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %sum = ge.Add(x1 = %x, x2 = %y) : tensor<?xf32>
  func.return %sum : tensor<?xf32>
}

// -----

// CHECK-LABEL: @a_shape_tensor_carries_its_symbols
// CHECK: ge.Reshape{{.*}} : tensor<?x3xf32, #ge.dims<[s0]>>
func.func @a_shape_tensor_carries_its_symbols(%like: tensor<?x3xf32>, %x: tensor<?xf32>) -> tensor<?x?xf32> {
  %shape = ge.Shape(x = %like) : tensor<2xi32>
  %y = ge.Reshape(x = %x, shape = %shape) : tensor<?x?xf32>
  func.return %y : tensor<?x?xf32>
}

// -----

// CHECK-LABEL: @static_shapes_stay
// CHECK-NOT: ge.symbols
func.func @static_shapes_stay(%x: tensor<2xf32>) -> tensor<2xf32> {
  func.return %x : tensor<2xf32>
}
