// RUN: ms-opt "%s" -p 'loop-interleave{bits=512 registers=32}' | ms-opt | filecheck "%s"

// CHECK-LABEL: @a_long_chain
// CHECK: lanes 64 interleave 4 {
func.func @a_long_chain(%x: memref<4096xf32>, %y: memref<4096xf32> {loop.result}) {
  loop.parallel (%i) in [4096] lanes 64 {
    %value = loop.load %x[%i] : f32
    %result = loop.exp %value : f32
    loop.store %result, %y[%i]
  }
  func.return
}

// CHECK-LABEL: @a_single_instruction
// CHECK: lanes 64 {
func.func @a_single_instruction(%x: memref<4096xf32>, %y: memref<4096xf32> {loop.result}) {
  loop.parallel (%i) in [4096] lanes 64 {
    %value = loop.load %x[%i] : f32
    %result = loop.neg %value : f32
    loop.store %result, %y[%i]
  }
  func.return
}

// CHECK-LABEL: @a_single_register
// CHECK: lanes 16 {
func.func @a_single_register(%x: memref<4096xf32>, %y: memref<4096xf32> {loop.result}) {
  loop.parallel (%i) in [4096] lanes 16 {
    %value = loop.load %x[%i] : f32
    %result = loop.exp %value : f32
    loop.store %result, %y[%i]
  }
  func.return
}
