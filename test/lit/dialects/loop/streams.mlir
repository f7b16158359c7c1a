// RUN: ms-opt "%s" --split-input-file --verify-diagnostics

func.func @main(%x: memref<f32>, %y: memref<f32> {loop.result}) {
  // expected-error @+1 {{a stream writes a buffer that another one uses}}
  loop.streams {
    loop.parallel () in [] {
      %v = loop.load %x[] : f32
      loop.store %v, %y[]
    }
  }, {
    loop.parallel () in [] {
      %v = loop.load %y[] : f32
    }
  }
  func.return
}

// -----

func.func @main(%x: memref<f32>, %y: memref<f32> {loop.result}) {
  // expected-error @+1 {{loop.streams holds only loop.parallel}}
  loop.streams {
    loop.copy %x, %y
  }
  func.return
}
