// RUN: ms-opt "%s" --split-input-file --verify-diagnostics

func.func @main(%x: memref<20xf32>, %mask: memref<20xi1>, %y: memref<20xf32> {loop.result}) {
  loop.parallel (%i) in [20] {
    // expected-error @below {{skip_masked needs a reduction whose result reaches only one arm}}
    %sum = loop.reduce add (%k) in [20] skip_masked : f32 {
      %term = loop.load %x[%k] : f32
      loop.yield %term
    }
    loop.store %sum, %y[%i]
  }
  func.return
}

// -----

func.func @main(%x: memref<20xf32>, %mask: memref<20xi1>, %y: memref<20xf32> {loop.result}) {
  loop.parallel (%i) in [20] {
    // expected-error @below {{skip_masked needs a reduction whose result reaches only one arm}}
    %sum = loop.reduce add (%k) in [20] skip_masked : f32 {
      %term = loop.load %x[%k] : f32
      loop.yield %term
    }
    %keep = loop.load %mask[%i] : i1
    %other = loop.neg %sum : f32
    %chosen = loop.select %keep, %sum, %other : f32
    loop.store %chosen, %y[%i]
  }
  func.return
}

// -----

func.func @main(%x: memref<20xf32>, %mask: memref<20xi1>, %y: memref<20xf32> {loop.result}) {
  loop.parallel (%i) in [20] {
    // expected-error @below {{skip_masked needs a reduction whose result reaches only one arm}}
    %sum = loop.reduce add (%k) in [20] skip_masked : f32 {
      %term = loop.load %x[%k] : f32
      loop.yield %term
    }
    %zero = loop.constant "0.0" : f32
    %keep = loop.less %zero, %sum : i1
    %value = loop.load %x[%i] : f32
    %chosen = loop.select %keep, %value, %zero : f32
    loop.store %chosen, %y[%i]
  }
  func.return
}

// -----

func.func @main(%x: memref<20xf32>, %mask: memref<20xi1>, %y: memref<20xf32> {loop.result}) {
  // expected-error @below {{two tails must cover}}
  loop.parallel (%i) in [20] unroll [6] tails [5] {
    %value = loop.load %x[%i] : f32
    loop.store %value, %y[%i]
  }
  func.return
}

// -----

func.func @main(%x: memref<20xf32>, %mask: memref<20xi1>, %y: memref<20xf32> {loop.result}) {
  // expected-error @below {{a variable with threads cannot have tails}}
  loop.parallel (%i) in [20] unroll [6] tails [4] threads 1 {
    %value = loop.load %x[%i] : f32
    loop.store %value, %y[%i]
  }
  func.return
}

// -----

func.func @main(%x: memref<20xf32>, %y: memref<f32> {loop.result}) {
  loop.parallel () in [] {
    // expected-error @below {{dot must be 2 or 4, and the extent of the last variable}}
    %sum = loop.reduce add (%i) in [20] dot 4 : f32 {
      %value = loop.load %x[%i] : f32
      loop.yield %value
    }
    loop.store %sum, %y[]
  }
  func.return
}

// -----

func.func @main(%x: memref<20xf32>, %mask: memref<20xi1>, %y: memref<20xf32> {loop.result}) {
  // expected-error @below {{interleave must be 1, 2, 4 or 8}}
  loop.parallel (%i) in [20] lanes 16 interleave 3 {
    %value = loop.load %x[%i] : f32
    loop.store %value, %y[%i]
  }
  func.return
}

// -----

func.func @main(%x: memref<20xf32>, %mask: memref<20xi1>, %y: memref<20xf32> {loop.result}) {
  // expected-error @below {{a private buffer needs an outermost loop without unroll or lanes}}
  loop.parallel (%i) in [20] lanes 4 {
    %own = loop.alloc : memref<4xf32>
  }
  func.return
}

// -----

func.func @main(%x: memref<20xf32>, %mask: memref<20xi1>, %y: memref<20xf32> {loop.result}) {
  loop.parallel (%i) in [20] {
    // expected-error @below {{loop.prefetch fetches into level 1 or 2}}
    loop.prefetch %x[%i] level 3
  }
  func.return
}

// -----

func.func @main(%x: memref<20xf32>, %mask: memref<20xi1>, %y: memref<20xf32> {loop.result}) {
  loop.parallel (%i) in [20] {
    // expected-error @below {{a prefetch of lines or lanes}}
    loop.prefetch %x[%i] level 2 lines
  }
  func.return
}
