// RUN: ms-opt "%s" --split-input-file --verify-diagnostics

func.func @main(%x: memref<64xf32>, %y: memref<f32> {loop.result}) {
  // expected-error @below {{one may store to an element of %y that another loads}}
  loop.parallel (%i) in [64] {
    %total = loop.load %y[] : f32
    %term = loop.load %x[%i] : f32
    %sum = loop.add %total, %term : f32
    loop.store %sum, %y[]
  }
  func.return
}

// -----

func.func @main(%x: memref<8x3xf32>, %y: memref<17xf32> {loop.result}) {
  // expected-error @below {{one may store to an element of %y that another stores to}}
  loop.parallel (%i) in [8] {
    loop.for (%k) in [3] {
      %term = loop.load %x[%i, %k] : f32
      loop.store %term, %y[2 * %i + %k]
    }
  }
  func.return
}

// -----

func.func @main(%y: memref<4x4xf32> {loop.result}) {
  %flat = loop.view %y : memref<16xf32>
  // expected-error @below {{one may store to an element of %y that another loads}}
  loop.parallel (%i, %j) in [4, 4] {
    %mirror = loop.load %flat[4 * %j + %i] : f32
    loop.store %mirror, %y[%i, %j]
  }
  func.return
}

// -----

func.func @main(%x: memref<64xi64>, %y: memref<8xi64> {loop.result}) {
  // expected-error @below {{one may store to an element of %y that another loads}}
  loop.parallel (%i) in [64] {
    %value = loop.load %x[%i] : i64
    %bin = loop.clamp %value to 8 : index
    %total = loop.load %y[%bin] : i64
    %sum = loop.add %total, %value : i64
    loop.store %sum, %y[%bin]
  }
  func.return
}

// -----

// The windows overlap, but those of one step of the sequential loop do not.
func.func @main(%x: memref<8x3xf32>, %y: memref<17xf32> {loop.result}) {
  loop.parallel () in [] {
    loop.for (%k) in [3] {
      loop.parallel (%i) in [8] {
        %term = loop.load %x[%i, %k] : f32
        %total = loop.load %y[2 * %i + %k] : f32
        %sum = loop.add %total, %term : f32
        loop.store %sum, %y[2 * %i + %k]
      }
    }
  }
  func.return
}

// -----

// The two rows are apart at the usual sizes, and overlap from 101 on.
func.func @main(%x: memref<?xf32, #ge.dims<[s]>>, %y: memref<?xf32, #ge.dims<[s + 100]>> {loop.result})
    attributes {ge.symbols = #ge.symbols<[s]>} {
  // expected-error @below {{that another stores to when s = }}
  loop.parallel (%i, %j) in [2, s] {
    %element = loop.load %x[%j] : f32
    loop.store %element, %y[100 * %i + %j]
  }
  func.return
}
