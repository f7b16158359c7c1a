"""Convolutions, as contractions of windows."""

from msir.dialects import ge
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.convolution import Convolution, Depthwise
from msir.dialects.ge.shapes import permutation, relaid
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.shape import pad
from msir.runtime.operators.axes import along
from msir.runtime.operators.contraction import accumulating, contract
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.rules import composite, gradient

# In the equations below: n batch, h and w position, g group, c input channel of a group,
# o output channel of a group, i and j offset within a window.


def _relaid(x: Tensor, source: str, target: str) -> Tensor:
    return x.transpose(permutation(source, target))


def _grouped(x: Tensor, axis: int, groups: int) -> Tensor:
    return x.reshape((*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]))


def _patches(x: Tensor, sizes: Shape, strides: Shape, dilations: Shape) -> Tensor:
    return apply(ge.Windows, x, sizes=sizes, axes=(1, 2), strides=strides, dilations=dilations)


def _input_patches(x: Tensor, conv: Convolution, fill: int = 0) -> Tensor:
    padded = pad(_relaid(x, conv.layout, "NHWC"), [(0, 0), *conv.pads, (0, 0)], fill)
    return _patches(_grouped(padded, 3, conv.groups), conv.filter[2:], conv.strides, conv.dilations)


@composite(ge.Conv2D)
def conv2d(
    node: ge.Node, x: Tensor, filter: Tensor, bias: Tensor | None, offset_x: int, result: Spec
) -> Tensor:
    conv = Convolution.of(node, x.shape, filter.shape)
    weights = _grouped(_relaid(accumulating(filter), conv.filter_layout, "NCHW"), 0, conv.groups)
    y = contract("nhwgcij,gocij->nhwgo", _input_patches(accumulating(x), conv, offset_x), weights)
    y = y.reshape((*y.shape[:3], conv.filter[0]))
    return _relaid(y if bias is None else y + bias, "NHWC", conv.layout).astype(result.dtype)


@gradient(ge.Conv2D)
def conv2d_gradient(
    node: ge.Node, dy: Tensor, x: Tensor, filter: Tensor, bias: Tensor | None
) -> list[Tensor]:
    attrs = {name: value for name, value in node.attrs.items() if name != "offset_x"}
    conv = Convolution.of(node, x.shape, filter.shape)
    attrs["data_format"] = conv.layout
    on_input, on_result = {"filter": conv.filter_layout}, {"y": conv.filter_layout}
    dx = apply(ge.Conv2DBackpropInput, x.shape, filter, dy, formats=on_input, **attrs)
    dfilter = apply(ge.Conv2DBackpropFilter, x, filter.shape, dy, formats=on_result, **attrs)
    if bias is None:
        return [dx, dfilter]
    return [dx, dfilter, dy.sum(permutation(conv.layout, "NHW"))]


@composite(ge.Conv2DBackpropInput)
def conv2d_backprop_input(
    node: ge.Node, input_size: Shape, filter: Tensor, out_backprop: Tensor, result: Spec
) -> Tensor:
    conv = Convolution.of(node, input_size, filter.shape)
    return _input_gradient(conv, filter, out_backprop).astype(result.dtype)


def _input_gradient(conv: Convolution, filter: Tensor, out_backprop: Tensor) -> Tensor:
    dx = apply(
        ge.ConvolveTransposed,
        _relaid(accumulating(out_backprop), conv.layout, "NCHW"),
        _relaid(accumulating(filter), conv.filter_layout, "NCHW"),
        extents=conv.x[1:3],
        strides=conv.strides,
        pads=(*conv.pads[0], *conv.pads[1]),
        dilations=conv.dilations,
        groups=conv.groups,
    )
    return _relaid(dx, "NCHW", conv.layout)


@composite(ge.Conv2DBackpropFilter)
def conv2d_backprop_filter(
    node: ge.Node, x: Tensor, filter_size: Shape, out_backprop: Tensor
) -> Tensor:
    return _filter_gradient(Convolution.of(node, x.shape, filter_size), x, out_backprop)


def _filter_gradient(conv: Convolution, x: Tensor, out_backprop: Tensor) -> Tensor:
    dy = _grouped(_relaid(widened(out_backprop), conv.layout, "NHWC"), 3, conv.groups)
    weights = contract("nhwgcij,nhwgo->gocij", _input_patches(widened(x), conv), dy)
    return _relaid(weights.reshape(conv.filter), "NCHW", conv.filter_layout)


@composite(ge.Conv2DTranspose)
def conv2d_transpose(
    node: ge.Node, x: Tensor, filter: Tensor, bias: Tensor | None, result: Spec
) -> Tensor:
    conv = ge.Conv2DTranspose.geometry(node, x.shape, filter.shape)
    # An `output_padding` that reaches the stride adds windows that have no elements in `x`.
    filled = pad(x, [(0, wanted - n) for n, wanted in zip(x.shape, conv.result_shape)])
    y = _input_gradient(conv, filter, filled)
    return (y if bias is None else y + along(bias, conv.layout.index("C"), 4)).astype(result.dtype)


def _as_grouped(filter: Tensor, layout: str, conv: Convolution) -> Tensor:
    return _relaid(filter, layout, "HWCN").reshape(relaid(conv.filter, "NCHW", "HWCN"))


@composite(ge.DepthwiseConv2D)
def depthwise(
    node: ge.Node, x: Tensor, filter: Tensor, bias: Tensor | None, result: Spec
) -> Tensor:
    conv, layout = Depthwise.geometry(node, x.shape, filter.shape)
    weights = _as_grouped(widened(filter), layout, conv)
    bias = None if bias is None else widened(bias)
    attrs = node.attrs | {"groups": conv.groups, "data_format": conv.layout}
    y = apply(ge.Conv2D, widened(x), weights, bias, formats={"filter": "HWCN"}, **attrs)
    return y.astype(result.dtype)


@composite(ge.DepthwiseConv2DBackpropInput)
def depthwise_backprop_input(
    node: ge.Node, input_size: Shape, filter: Tensor, out_backprop: Tensor
) -> Tensor:
    conv, layout = Depthwise.geometry(node, input_size, filter.shape)
    dx = _input_gradient(conv, _as_grouped(filter, layout, conv), out_backprop)
    return dx.astype(filter.dtype)


@composite(ge.DepthwiseConv2DBackpropFilter)
def depthwise_backprop_filter(
    node: ge.Node, input: Tensor, filter_size: Shape, out_backprop: Tensor
) -> Tensor:
    conv, layout = Depthwise.geometry(node, input.shape, filter_size)
    grouped = _filter_gradient(conv, input, out_backprop)
    return _relaid(grouped.reshape(relaid(filter_size, layout, "HWCN")), "HWCN", layout)
