"""The operators of neural networks, which MindSpore does best whole."""

from math import inf, prod

from msir.dialects import ge
from msir.dialects.dtypes import Spec
from msir.dialects.ge.convolution import Convolution
from msir.dialects.ge.inference import layout_of
from msir.dialects.ge.shapes import permutation, relaid
from msir.dialects.ge.window import Pooling
from msir.dialects.symbolic import is_static
from msir.lowering.exporters.mindir.builder import Function, Value
from msir.lowering.exporters.mindir.writers.table import is_single, writer
from msir.lowering.importers.core.rules import unsupported

_NCHW, _VALID = 0, 2
"""The numbers of a `data_format` and a `pad_mode`."""


def _is_real(node: ge.Node) -> bool:
    return all(spec.dtype.is_float and spec.size for spec in node.operands)


@writer(ge.MatMul, when=_is_real)
def matrix_product(b: Function, node: ge.Node, result: Spec) -> Value:
    x, y, *bias = node.operands
    flags = (bool(node.attrs[flag]) for flag in ("transpose_x1", "transpose_x2"))
    product = b("MatMul", result, x, y, *flags)
    return b("Add", result, product, *bias) if bias else product


@writer(ge.BatchMatMul, when=_is_real)
def batched_product(b: Function, node: ge.Node, result: Spec) -> Value:
    """MindSpore's kernel broadcasts only some batch axes, so it gets one."""
    batch, (x, y) = result.shape[:-2], node.operands
    flags = [bool(node.attrs[flag]) for flag in ("adj_x1", "adj_x2")]
    if y.type.ndim == 2 and not flags[0]:
        rows = b.reshape(x, (prod(x.type.shape[:-1]), x.type.shape[-1]))
        flat = result.reshaped((prod(result.shape[:-1]), result.shape[-1]))
        return b.reshape(b("MatMul", flat, rows, y, *flags), result.shape)
    stacks = (
        b.reshape(b.broadcast(m, (*batch, *m.type.shape[-2:])), (prod(batch), *m.type.shape[-2:]))
        for m in (x, y)
    )
    flat = result.reshaped((prod(batch), *result.shape[-2:]))
    return b.reshape(b("BatchMatMul", flat, *stacks, *flags), result.shape)


@writer(
    ge.SoftmaxV2,
    ge.LogSoftmaxV2,
    when=lambda node: is_single(node) and len(node.attrs["axes"]) == 1,
)
def softmax(b: Function, node: ge.Node, result: Spec) -> Value:
    axis = node.attrs["axes"][0] % result.ndim
    if node.operator is ge.SoftmaxV2:
        return b("Softmax", result, *node.operands, (axis,))
    return b("LogSoftmax", result, *node.operands, axis)


@writer(ge.Conv2D, when=is_single)
def convolution(b: Function, node: ge.Node, result: Spec) -> Value:
    x, filter, *bias = node.operands
    conv = Convolution.of(node, x.type.shape, filter.type.shape)
    x = b.transpose(x, permutation(conv.layout, "NCHW"))
    filter = b.transpose(filter, permutation(conv.filter_layout, "NCHW"))
    if not is_static(pads := (*conv.pads[0], *conv.pads[1])):
        x, pads = b.pad(x, dict(enumerate(conv.pads, 2)), 0), (0,) * 4
    if not is_static(filter.type.shape):
        raise unsupported("exporting a convolution whose filter has a free axis to MindIR")
    attributes = {
        "out_channel": filter.type.shape[0],
        "kernel_size": filter.type.shape[2:],
        "mode": 1,
        "pad_mode": "pad",
        "pad": pads,
        "pad_list": pads,
        "stride": (1, 1, *conv.strides),
        "dilation": (1, 1, *conv.dilations),
        "group": conv.groups,
        "groups": conv.groups,
        "format": "NCHW",
    }
    planar = result.reshaped(relaid(result.shape, conv.layout, "NCHW"))
    y = b("Conv2D", planar, x, filter, attributes=attributes)
    y = b("BiasAdd", planar, y, *bias, _NCHW) if bias else y
    return b.transpose(y, permutation("NCHW", conv.layout))


def _is_plain_pooling(node: ge.Node) -> bool:
    pool = Pooling.of(node, node.inputs["x"].shape)
    margins = (*pool.pads[0], *pool.pads[1], *pool.overhang)
    has_margins = not is_static(margins) or any(margins)
    is_uneven = has_margins and (node.attrs.get("exclusive", True) or pool.overhang != (0, 0))
    is_plain_mean = not is_uneven and not node.attrs.get("divisor_override")
    is_maximum = node.operator in (ge.MaxPool, ge.MaxPoolV3)
    return is_single(node) and is_static(pool.sizes) and (is_maximum or is_plain_mean)


@writer(ge.MaxPool, ge.MaxPoolV3, ge.AvgPool, ge.AvgPoolV2, when=_is_plain_pooling)
def pooling(b: Function, node: ge.Node, result: Spec) -> Value:
    (x,), is_maximum = node.operands, node.operator in (ge.MaxPool, ge.MaxPoolV3)
    pool = Pooling.of(node, x.type.shape)
    pads = [(before, after + more) for (before, after), more in zip(pool.pads, pool.overhang)]
    x = b.transpose(x, permutation(pool.layout, "NCHW"))
    x = b.pad(x, dict(enumerate(pads, 2)), -inf if is_maximum else 0)
    planar = result.reshaped(relaid(result.shape, pool.layout, "NCHW"))
    if is_maximum:
        window = {"kernel_size": (1, 1, *pool.sizes), "strides": (1, 1, *pool.strides)}
        y = b("MaxPool", planar, x, attributes={**window, "pad_mode": "VALID", "format": "NCHW"})
    else:
        y = b("AvgPool", planar, x, pool.sizes, pool.strides, _VALID, _NCHW)
    return b.transpose(y, permutation("NCHW", pool.layout))


@writer(ge.BatchNorm, when=lambda node: is_single(node) and not node.attrs["is_training"])
def batch_norm(b: Function, node: ge.Node, result: Spec) -> Value:
    (x, *statistics), layout = node.operands, layout_of(node, "x", result.shape)
    first = "NC" + layout.replace("N", "").replace("C", "")
    x = b.transpose(x, permutation(layout, first))
    kinds, epsilon = (x.type, *[statistics[0].type] * 4), float(node.attrs["epsilon"])
    y = b.item(b("BatchNorm", kinds, x, *statistics, False, epsilon, 0.1, _NCHW), 0)
    return b.transpose(y, permutation(first, layout))


def _scales_what_it_normalises(node: ge.Node) -> bool:
    x, *weights = node.operands
    axis, other = (node.attrs[name] % x.ndim for name in ("begin_norm_axis", "begin_params_axis"))
    return is_single(node) and axis == other and all(w.ndim == x.ndim - axis for w in weights)


@writer(ge.LayerNorm, when=_scales_what_it_normalises)
def layer_norm(b: Function, node: ge.Node, result: Spec) -> Value:
    axis, epsilon = node.attrs["begin_norm_axis"] % result.ndim, float(node.attrs["epsilon"])
    moments = result.reshaped((*result.shape[:axis], *[1] * (result.ndim - axis)))
    return b.item(
        b("LayerNorm", (result, moments, moments), *node.operands, axis, axis, epsilon), 0
    )
