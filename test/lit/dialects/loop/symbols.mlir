// RUN: ms-opt "%s" --split-input-file --verify-diagnostics | filecheck "%s"

// CHECK-LABEL: @prefix
// CHECK: loop.bind %count {extent = #ge.extent<n>}
// CHECK: loop.parallel (%[[I:.*]]) in [n] {
// CHECK: loop.load %x[%[[I]]]
func.func @prefix(%x: memref<?xf32, #ge.dims<[s]>>, %count: memref<i64>, %y: memref<?xf32, #ge.dims<[n]>> {loop.result})
    attributes {ge.symbols = #ge.symbols<[s, n to s data]>} {
  loop.bind %count {extent = #ge.extent<n>}
  loop.parallel (%i) in [n] {
    %v = loop.load %x[%i] : f32
    loop.store %v, %y[%i]
  }
  func.return
}

// -----

func.func @main(%x: memref<?xf32, #ge.dims<[s]>>, %count: memref<i64>, %y: memref<?xf32, #ge.dims<[n]>> {loop.result})
    attributes {ge.symbols = #ge.symbols<[s, n to s data]>} {
  // expected-error @+1 {{loop.parallel uses the symbol 'n' where it is not bound}}
  loop.parallel (%i) in [n] {
    %v = loop.load %x[%i] : f32
    loop.store %v, %y[%i]
  }
  loop.bind %count {extent = #ge.extent<n>}
  func.return
}

// -----

// A result has its extents when the function returns.
func.func @main(%y: memref<?xf32, #ge.dims<[n]>> {loop.result}) attributes {ge.symbols = #ge.symbols<[n to 4 data]>} {
  // expected-error @+1 {{func.return uses the symbol 'n' where it is not bound}}
  func.return
}

// -----

// Nothing says that t is at most s.
func.func @main(%x: memref<?xf32, #ge.dims<[s]>>, %z: memref<?xf32, #ge.dims<[t]>>, %y: memref<?xf32, #ge.dims<[t]>> {loop.result}) {
  loop.parallel (%i) in [t] {
    // expected-error @+1 {{subscript 0 runs from 0 to t - 1, outside an extent of s}}
    %v = loop.load %x[%i] : f32
    loop.store %v, %y[%i]
  }
  func.return
}

// -----

// A guard does.
// CHECK-LABEL: @guarded
func.func @guarded(%x: memref<?xf32, #ge.dims<[s]>>, %z: memref<?xf32, #ge.dims<[t]>>, %y: memref<?xf32, #ge.dims<[t]>> {loop.result})
    attributes {ge.symbols = #ge.symbols<[s, t] where [s >= t]>} {
  loop.parallel (%i) in [t] {
    %v = loop.load %x[%i] : f32
    loop.store %v, %y[%i]
  }
  func.return
}

// -----

func.func @main(%x: memref<?xf32, #ge.dims<[s]>>) {
  // expected-error @+1 {{an extent cannot be negative}}
  loop.parallel (%i) in [s - 1] {
  }
  func.return
}

// -----

func.func @main(%x: memref<?xf32, #ge.dims<[s]>>, %count: memref<i64>) {
  // expected-error @+1 {{loop.bind needs a symbol that comes from data}}
  loop.bind %count {extent = #ge.extent<s>}
  func.return
}

// -----

// expected-error @+1 {{nothing binds the symbol 't'}}
func.func @main(%y: memref<?xf32, #ge.dims<[t]>> {loop.result}) {
  func.return
}
