// RUN: ms-opt "%s" --split-input-file --verify-diagnostics | filecheck "%s"

// Expressions are printed in their canonical form.
// CHECK-LABEL: @canonical
// CHECK-SAME: #ge.dims<[b, 2 * s + 1]>
// CHECK-SAME: #ge.symbols<[b from 2 hint 8, s to 512] where [s >= b, s <> 7]>
// CHECK: #ge.extent<(s + 1) floordiv 2>
func.func @canonical(%x: tensor<?x?xf32, #ge.dims<[b, s + 1 + s]>>)
    attributes {ge.symbols = #ge.symbols<[b from 2 hint 8, s to 512] where [b <= s, s <> 7]>} {
  %half = ge.Dims() {values = [#ge.extent<-((-s) floordiv 2)>]} : tensor<i64>
  func.return
}

// -----

// A symbol from data may be used after its binding.
// CHECK-LABEL: @from_data
// CHECK: ge.BindExtent(count = %count) {extent = #ge.extent<n>}
func.func @from_data(%count: tensor<i64>) -> tensor<?xi64, #ge.dims<[n]>>
    attributes {ge.symbols = #ge.symbols<[n to 9 data]>} {
  ge.BindExtent(count = %count) {extent = #ge.extent<n>}
  %y = ge.Iota() {count = #ge.extent<n>} : tensor<?xi64, #ge.dims<[n]>>
  func.return %y : tensor<?xi64, #ge.dims<[n]>>
}

// -----

func.func @main(%count: tensor<i64>) attributes {ge.symbols = #ge.symbols<[n to 9 data]>} {
  // expected-error @+1 {{ge.Iota uses the symbol 'n' where it is not bound}}
  %y = ge.Iota() {count = #ge.extent<n>} : tensor<?xi64, #ge.dims<[n]>>
  ge.BindExtent(count = %count) {extent = #ge.extent<n>}
  func.return
}

// -----

// A binding ends with its block.
func.func @main(%count: tensor<i64>, %c: tensor<i1>) attributes {ge.symbols = #ge.symbols<[n to 9 data]>} {
  %flag = tensor.extract %c[] : tensor<i1>
  scf.if %flag {
    ge.BindExtent(count = %count) {extent = #ge.extent<n>}
  }
  // expected-error @+1 {{ge.Iota uses the symbol 'n' where it is not bound}}
  %y = ge.Iota() {count = #ge.extent<n>} : tensor<?xi64, #ge.dims<[n]>>
  func.return
}

// -----

func.func @main(%count: tensor<i64>) attributes {ge.symbols = #ge.symbols<[n to 9 data]>} {
  ge.BindExtent(count = %count) {extent = #ge.extent<n>}
  // expected-error @+1 {{the symbol 'n' is bound already}}
  ge.BindExtent(count = %count) {extent = #ge.extent<n>}
  func.return
}

// -----

// The bound of a symbol needs a value before the symbol does.
func.func @main(%count: tensor<i64>) attributes {ge.symbols = #ge.symbols<[n to 9 data, m to n data]>} {
  // expected-error @+1 {{ge.BindExtent uses the symbol 'n' where it is not bound}}
  ge.BindExtent(count = %count) {extent = #ge.extent<m>}
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{ge.Iota uses the symbol 'n', which is not declared}}
  %y = ge.Iota() {count = #ge.extent<n>} : tensor<?xi64, #ge.dims<[n]>>
  func.return
}

// -----

// expected-error @+1 {{nothing binds the symbol 's'}}
func.func @main(%x: tensor<?xf32, #ge.dims<[s * s]>>) {
  func.return
}

// -----

// expected-error @+1 {{an argument has the symbol 'n', which no argument can bind}}
func.func @main(%x: tensor<?xf32, #ge.dims<[n]>>) attributes {ge.symbols = #ge.symbols<[n to 9 data]>} {
  func.return
}

// -----

func.func @main(%x: tensor<?xf32, #ge.dims<[s]>>, %count: tensor<i64>) {
  // expected-error @+1 {{BindExtent needs a symbol that is declared to come from data}}
  ge.BindExtent(count = %count) {extent = #ge.extent<s>}
  func.return
}

// -----

// expected-error @+1 {{may only have the symbols of arguments}}
func.func @main(%x: tensor<?xf32, #ge.dims<[s]>>) attributes {ge.symbols = #ge.symbols<[s, n to s data] where [n + s >= 7]>} {
  func.return
}

// -----

// expected-error @+1 {{'b' must be declared before a bound names it}}
func.func @main() attributes {ge.symbols = #ge.symbols<[a to b data, b to a data]>} {
  func.return
}

// -----

// expected-error @+1 {{'n' comes from data, so it needs an upper bound}}
func.func @main() attributes {ge.symbols = #ge.symbols<[n data]>} {
  func.return
}

// -----

// expected-error @+1 {{needs one entry of #ge.dims for each '?'}}
func.func @main(%x: tensor<?x?xf32, #ge.dims<[s]>>) {
  func.return
}

// -----

// expected-error @+1 {{an extent cannot be divided by 0}}
func.func @main(%x: tensor<?xf32, #ge.dims<[s floordiv 0]>>) {
  func.return
}

// -----

// expected-error @+1 {{is too large for an extent}}
func.func @main(%x: tensor<?xf32, #ge.dims<[s * 99999999999999999999]>>) {
  func.return
}

// -----

func.func @main(%x: tensor<?xf32, #ge.dims<[s]>>) {
  // expected-error @+1 {{but is declared to give}}
  %y = ge.Neg(x = %x) : tensor<?xf32, #ge.dims<[s + 1]>>
  func.return
}
