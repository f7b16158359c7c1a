// RUN: ms-opt "%s" --split-input-file --verify-diagnostics
// The rules are numbered as in docs/ge.md.

// Rule 1: a node has the ports of its prototype.
func.func @main(%x: tensor<2xf32>) {
  // expected-error @+1 {{Add has no input 'x3'; it has x1, x2}}
  %y = ge.Add(x1 = %x, x3 = %x) : tensor<2xf32>
  func.return
}

// -----

// Rule 2: required inputs are wired, optional ones need not be.
func.func @main(%x: tensor<1x2x2x17xf32>, %w: tensor<5x1x1x17xf32>) {
  %good = ge.Conv2D(x = %x, filter = %w) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0]} : tensor<1x2x2x5xf32>
  // expected-error @+1 {{Conv2D needs its input 'filter'}}
  %y = ge.Conv2D(x = %x) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0]} : tensor<1x2x2x5xf32>
  func.return
}

// -----

// Rule 2, in the generic form.
func.func @main(%x: tensor<2xf32>) {
  // expected-error @+1 {{ge.Add takes (x1, x2), got 1 operands}}
  %y = "ge.Add"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  func.return
}

// -----

// Rule 3: required attributes are present.
func.func @main(%x: tensor<1x2x2x17xf32>, %w: tensor<5x1x1x17xf32>) {
  // expected-error @+1 {{Conv2D needs its attribute 'pads' (node 'conv')}}
  %conv = ge.Conv2D(x = %x, filter = %w) {strides = [1, 1, 1, 1]} : tensor<1x2x2x5xf32>
  func.return
}

// -----

// Rule 3: attributes are of their kind.
func.func @main(%x: tensor<2xf32>) {
  // expected-error @+1 {{LeakyRelu: attribute 'negative_slope' must be of kind Float, got 'steep'}}
  %y = ge.LeakyRelu(x = %x) {negative_slope = "steep"} : tensor<2xf32>
  func.return
}

// -----

// Rule 3: attributes are in range.
func.func @main(%x: tensor<2xf32>) {
  // expected-error @+1 {{SoftmaxV2 axis 1 is out of range for a tensor of rank 1}}
  %y = ge.SoftmaxV2(x = %x) {axes = [1]} : tensor<2xf32>
  func.return
}

// -----

// Rule 3: also beside unknown extents.
func.func @main(%x: tensor<?xf32>) {
  // expected-error @+1 {{SoftmaxV2 axis 1 is out of range}}
  %y = ge.SoftmaxV2(x = %x) {axes = [1]} : tensor<?xf32>
  func.return
}

// -----

// Rule 3: no attribute is unknown.
func.func @main(%x: tensor<2xf32>) {
  // expected-error @+1 {{SoftmaxV2 has no attribute 'axis'; did you mean 'axes'?}}
  %y = ge.SoftmaxV2(x = %x) {axis = [0]} : tensor<2xf32>
  func.return
}

// -----

// Rule 4: a declared type is the inferred one.
func.func @main(%x: tensor<2xf32>) {
  // expected-error @+1 {{Relu gives (tensor<2xf32>), but is declared to give (tensor<3xf32>)}}
  %y = ge.Relu(x = %x) : tensor<3xf32>
  func.return
}

// -----

// Rule 4: beside unknown extents, its rank and dtype are.
func.func @main(%x: tensor<?xf32>) {
  // expected-error @+1 {{Relu gives (tensor<?xf32>), but is declared to give (tensor<?xf16>)}}
  %y = ge.Relu(x = %x) : tensor<?xf16>
  func.return
}

// -----

// Rule 4: a format belongs to a port.
func.func @main(%x: tensor<2xf32>) {
  // expected-error @+1 {{Relu has no port 'z' to give a format to}}
  %y = ge.Relu(x = %x) {formats = {z = "ND"}} : tensor<2xf32>
  func.return
}

// -----

// Rule 5: Data is numbered by its index.
func.func @main(%x: tensor<2xf32>, %w: tensor<2xf32>) {
  %a = ge.Data(x = %x) : tensor<2xf32>
  // expected-error @+1 {{Data has index = 0, but its 'x' is argument 1}}
  %b = ge.Data(x = %w) : tensor<2xf32>
  func.return
}

// -----

// Rule 5: Data is an input of the graph.
func.func @main() {
  %one = ge.Const() {value = dense<1.0> : tensor<2xf32>} : tensor<2xf32>
  // expected-error @+1 {{Data needs an argument of the function for 'x'}}
  %y = ge.Data(x = %one) : tensor<2xf32>
  func.return
}

// -----

// Rule 5: Data describes the real data.
func.func @main(%x: tensor<2xf32>) {
  // expected-error @+1 {{Data gives (tensor<2xf32>), but is declared to give (tensor<2xi32>)}}
  %y = ge.Data(x = %x) : tensor<2xi32>
  func.return
}

// -----

// Rule 6: a Const has no inputs.
func.func @main(%x: tensor<2xf32>) {
  // expected-error @+1 {{Const has no input 'x'; it has none}}
  %y = ge.Const(x = %x) : tensor<2xf32>
  func.return
}

// -----

// Rule 6: its value is a tensor of its type. Rule 7 is in builder.py.
func.func @main() {
  // expected-error @+1 {{Const gives (tensor<27xi8>), but is declared to give (tensor<1x3x3x3xi8>)}}
  %y = ge.Const() {value = dense<1> : tensor<27xi8>} : tensor<1x3x3x3xi8>
  func.return
}

// -----

// Rule 8: a Const may feed 'value', but not 'ref'.
func.func @main(%x: tensor<2xf32>) {
  %one = ge.Const() {value = dense<1.0> : tensor<2xf32>} : tensor<2xf32>
  %good = ge.Assign(ref = %x, value = %one) : tensor<2xf32>
  // expected-error @+1 {{Assign updates 'ref' in place, so a Const must not feed it}}
  %y = ge.Assign(ref = %one, value = %x) : tensor<2xf32>
  func.return
}

// -----

// Rule 9: a convolution's format is NCHW or NHWC.
func.func @main(%x: tensor<1x2x2x17xf32>, %w: tensor<5x1x1x17xf32>) {
  // expected-error @+1 {{Conv2D needs 'x' in format NCHW or NHWC, got ND}}
  %y = ge.Conv2D(x = %x, filter = %w) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0], formats = {x = "ND"}} : tensor<1x2x2x5xf32>
  func.return
}

// -----

// Rule 9: its result is in the format of its input.
func.func @main(%x: tensor<1x2x2x17xf32>, %w: tensor<5x1x1x17xf32>) {
  // expected-error @+1 {{Conv2D gives 'y' in the format of 'x', NHWC, but 'y' has NCHW}}
  %y = ge.Conv2D(x = %x, filter = %w) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0], formats = {y = "NCHW"}} : tensor<1x2x2x5xf32>
  func.return
}

// -----

// Rule 10: int8 gives int32, and the formats win over data_format.
func.func @main(%x: tensor<1x17x2x2xi8>, %w: tensor<5x17x1x1xi8>, %b: tensor<5xi32>) {
  %y = ge.Conv2D(x = %x, filter = %w, bias = %b) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0], formats = {x = "NCHW", filter = "NCHW", bias = "NCHW", y = "NCHW"}} : tensor<1x5x2x2xi32>
  func.return
}

// -----

// Rule 10: its bias is int32.
func.func @main(%x: tensor<1x17x2x2xi8>, %w: tensor<5x17x1x1xi8>, %b: tensor<5xf32>) {
  // expected-error @+1 {{Conv2D needs a 'bias' of Int32 for 'x' of Int8, got Float32}}
  %y = ge.Conv2D(x = %x, filter = %w, bias = %b) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0], formats = {x = "NCHW"}} : tensor<1x5x2x2xi32>
  func.return
}

// -----

// Rule 11: a dynamic input is a list. How it is created is in builder.py.
func.func @main(%x: tensor<2xf32>) {
  // expected-error @+1 {{'['}}
  %y = ge.AddN(x = %x) {N = 1} : tensor<2xf32>
  func.return
}

// -----

// Rule 12: N counts the slots, of which one source may fill several.
func.func @main(%x: tensor<2xf32>) {
  %good = ge.AddN(x = [%x]) {N = 1} : tensor<2xf32>
  // expected-error @+1 {{AddN needs N = 3 inputs for 'x', and at least one, got 2}}
  %y = ge.AddN(x = [%x, %x]) {N = 3} : tensor<2xf32>
  func.return
}

// -----

// Rule 13: num_split counts the outputs.
func.func @main(%x: tensor<2xf32>) {
  %dim = ge.Const() {value = dense<0> : tensor<i32>} : tensor<i32>
  // expected-error @+1 {{Split gives (tensor<1xf32>, tensor<1xf32>), but is declared to give (tensor<1xf32>)}}
  %y = ge.Split(split_dim = %dim, x = %x) {num_split = 2} : tensor<1xf32>
  func.return
}

// -----

// Rule 14: split_dim is an int32 input.
func.func @main(%x: tensor<2xf32>, %dim: tensor<i64>) {
  // expected-error @+1 {{Split does not take Int64 for 'split_dim'; it takes Int32; insert a Cast with dst_type = 3}}
  %y = ge.Split(split_dim = %dim, x = %x) {num_split = 1} : tensor<2xf32>
  func.return
}

// -----

// Rule 14: it comes before x.
func.func @main(%x: tensor<2xf32>) {
  %dim = ge.Const() {value = dense<0> : tensor<i32>} : tensor<i32>
  // expected-error @+1 {{Split does not take Float32 for 'split_dim'}}
  %y = "ge.Split"(%x, %dim) {num_split = 1} : (tensor<2xf32>, tensor<i32>) -> tensor<2xf32>
  func.return
}

// -----

// Rule 15: a dtype is on the port's list.
func.func @main(%x: tensor<2xf32>) {
  %more = ge.Greater(x1 = %x, x2 = %x) : tensor<2xi1>
  // expected-error @+1 {{AddN does not take Bool for 'x0'; it takes BFloat16,}}
  %y = ge.AddN(x = [%more, %x]) {N = 2} : tensor<2xf32>
  func.return
}

// -----

// Rule 15: dtypes agree, and the message names the Cast.
func.func @main(%x: tensor<2xf32>, %n: tensor<2xi32>) {
  // expected-error @+1 {{Mul needs one dtype, but 'x1' is Float32 and 'x2' is Int32; insert a Cast with dst_type = 0 (DT_FLOAT)}}
  %y = ge.Mul(x1 = %x, x2 = %n) : tensor<2xf32>
  func.return
}

// -----

// Rule 16: dst_type is a DataType code.
func.func @main(%x: tensor<2xf32>) {
  // expected-error @+1 {{Cast 5 is not the code of a DataType}}
  %y = ge.Cast(x = %x) {dst_type = 5} : tensor<2xf32>
  func.return
}

// -----

// Rule 16: Cast takes but never gives DT_UINT1.
func.func @main(%bits: tensor<2x!ge.dtype<"DT_UINT1">>) {
  %x = ge.Cast(x = %bits) {dst_type = 0} : tensor<2xf32>
  // expected-error @+1 {{Cast cannot give DT_UINT1}}
  %y = ge.Cast(x = %x) {dst_type = 30} : tensor<2x!ge.dtype<"DT_UINT1">>
  func.return
}

// -----

// Rule 16: it gives but never takes DT_COMPLEX32.
func.func @main(%x: tensor<2xf32>) {
  %z = ge.Cast(x = %x) {dst_type = 33} : tensor<2x!ge.dtype<"DT_COMPLEX32">>
  // expected-error @+1 {{Cast does not take DT_COMPLEX32 for 'x'}}
  %y = ge.Cast(x = %z) {dst_type = 0} : tensor<2xf32>
  func.return
}

// -----

// Rule 17: the device's own formats are refused.
func.func @main(%x: tensor<2xf32>) {
  // expected-error @+1 {{Relu has format FRACTAL_NZ on 'x', which graph building refuses}}
  %y = ge.Relu(x = %x) {formats = {x = "FRACTAL_NZ"}} : tensor<2xf32>
  func.return
}

// -----

// Rule 17: so is what is no format.
func.func @main(%x: tensor<2xf32>) {
  // expected-error @+1 {{Relu has 'nchw' on 'y', which is no format; the nearest is "NCHW"}}
  %y = ge.Relu(x = %x) {formats = {y = "nchw"}} : tensor<2xf32>
  func.return
}

// -----

// Rule 4: a result's dtype is checked even where its rank cannot be.
func.func @main(%x: tensor<?x?xf32>) {
  // expected-error @+1 {{Squeeze gives (tensor<*xf32>), but is declared to give (tensor<?xi32>)}}
  %y = ge.Squeeze(x = %x) : tensor<?xi32>
  func.return
}
