// RUN: ms-opt "%s" -p 'to-loop,loop-tile{bits=512 registers=32 l2_bytes=1048576 features=avx512vnni,avx512bw}' | filecheck "%s"

// CHECK-LABEL: @signed_bytes_are_shifted_for_vnni
// CHECK: loop.constant "-128" : i32
// CHECK: loop.xor {{.*}} : ui8
// CHECK: %[[PANEL:.*]] = loop.alloc : memref<16x64x4xi8>
// CHECK: loop.reduce add {{.*}} in [16, 4] dot 4 : i32
// CHECK: loop.load %[[PANEL]]
func.func @signed_bytes_are_shifted_for_vnni(%a: tensor<48x64xi8>, %b: tensor<64x64xi8>) -> tensor<48x64xi32> {
  %y = ge.MatMulV2(x1 = %a, x2 = %b) : tensor<48x64xi32>
  func.return %y : tensor<48x64xi32>
}

// CHECK-LABEL: @a_weight_is_packed_narrow_and_an_input_is_widened_once
// CHECK: loop.alloc : memref<48x96xf32>
// CHECK: %[[PANELS:.*]] = loop.alloc : memref<{{.*}}xbf16>
// CHECK-NOT: dot
// CHECK: %[[WEIGHT:.*]] = loop.load %[[PANELS]]
// CHECK-NEXT: loop.cast %[[WEIGHT]] : f32
func.func @a_weight_is_packed_narrow_and_an_input_is_widened_once(%a: tensor<48x96xbf16>, %b: tensor<256x96xbf16> {ge.weight = "b"}) -> tensor<48x256xbf16> {
  %y = ge.MatMul(x1 = %a, x2 = %b) {transpose_x2 = true} : tensor<48x256xbf16>
  func.return %y : tensor<48x256xbf16>
}
