"""Convolutions over three axes, which are computed channels first."""

from msir.dialects import ge
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.shapes import permutation
from msir.dialects.ge.volumes import Volume
from msir.runtime.functions.convolution import convolve
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.windows import overlap_add, windows
from msir.runtime.operators.contraction import contract
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.rules import composite


def _channels_first(x: Tensor, layout: str) -> Tensor:
    return widened(x).transpose(permutation(layout, "NCDHW"))


def _as_result(y: Tensor, layout: str, result: Spec) -> Tensor:
    return y.transpose(permutation("NCDHW", layout)).astype(result.dtype)


def _grouped(x: Tensor, axis: int, groups: int) -> Tensor:
    return x.reshape((*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]))


@composite(ge.Conv3D)
def conv3d(node: ge.Node, x: Tensor, filter: Tensor, bias: Tensor | None, result: Spec) -> Tensor:
    conv = Volume.of(node, x.shape, filter.shape)
    x, filter = _channels_first(x, conv.layout), _channels_first(filter, conv.filter_layout)
    y = convolve(x, filter, bias, conv.strides, conv.pads, conv.dilations, conv.groups)
    return _as_result(y, conv.layout, result)


@composite(ge.Conv3DBackpropInput)
def conv3d_backprop_input(
    node: ge.Node, input_size: Shape, filter: Tensor, out_backprop: Tensor, result: Spec
) -> Tensor:
    conv = Volume.of(node, input_size, filter.shape)
    dy = _grouped(_channels_first(out_backprop, conv.layout), 1, conv.groups)
    weights = _grouped(_channels_first(filter, conv.filter_layout), 0, conv.groups)
    spread = contract("ngoxyz,gocijk->ngcxyzijk", dy, weights)
    dx = overlap_add(spread, conv.x[2:], conv.strides, conv.pads, conv.dilations)
    return _as_result(dx.reshape(conv.x), conv.layout, result)


@composite(ge.Conv3DBackpropFilter)
def conv3d_backprop_filter(
    node: ge.Node, x: Tensor, filter_size: Shape, out_backprop: Tensor, result: Spec
) -> Tensor:
    conv = Volume.of(node, x.shape, filter_size)
    x, dy = (_grouped(_channels_first(y, conv.layout), 1, conv.groups) for y in (x, out_backprop))
    patches = windows(x, conv.filter[2:], conv.strides, conv.pads, conv.dilations)
    weights = contract("ngcxyzijk,ngoxyz->gocijk", patches, dy)
    return _as_result(weights.reshape(conv.filter), conv.filter_layout, result)
