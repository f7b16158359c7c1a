"""The operators of neural networks that runtimes do best whole."""

from string import ascii_lowercase
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Spec
from msir.dialects.ge.convolution import Convolution
from msir.dialects.ge.inference import layout_of
from msir.dialects.ge.shapes import permutation, same_padding
from msir.dialects.ge.window import Pooling
from msir.dialects.symbolic import is_static, same_shape
from msir.lowering.exporters.onnx.builder import GraphBuilder, arithmetic_dtype, names, writer
from msir.lowering.importers.core.rules import unsupported


def _is_single(node: ge.Node) -> bool:
    """Whether the operands are floats of at most single precision, and none is empty."""
    return all(spec.dtype in t.FLOAT and spec.size for spec in node.operands)


@writer(ge.Relu, ge.Sigmoid, ge.HardSwish, when=_is_single)
def activation(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    return b(node.operator.__name__, *names(node))


@writer(
    ge.SoftmaxV2,
    ge.LogSoftmaxV2,
    when=lambda node: _is_single(node) and len(node.attrs["axes"]) == 1,
)
def softmax(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    return b(node.operator.__name__.removesuffix("V2"), *names(node), axis=node.attrs["axes"][0])


@writer(ge.MatMul, when=_is_single)
def matrix_product(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    return b(
        "Gemm",
        *names(node),
        transA=int(node.attrs["transpose_x1"]),
        transB=int(node.attrs["transpose_x2"]),
    )


@writer(ge.BatchMatMul, when=_is_single)
def batched_product(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    operands = (
        b.transpose(x.name, [*range(x.spec.ndim - 2), x.spec.ndim - 1, x.spec.ndim - 2])
        if node.attrs[flag]
        else x.name
        for x, flag in zip(node.operands, ("adj_x1", "adj_x2"))
    )
    return b("MatMul", *operands)


@writer(ge.Contract)
def contraction(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    equation = node.attrs["equation"]
    letters = dict.fromkeys(filter(str.isalpha, equation))
    if len(letters) > len(ascii_lowercase):
        raise unsupported(f"a contraction over {len(letters)} axes")
    lowercase = equation.translate(dict(zip(map(ord, letters), ascii_lowercase)))
    dtype = arithmetic_dtype(result.dtype)
    operands = (b.cast(name, result.dtype, dtype) for name in names(node))
    return b.cast(b("Einsum", *operands, equation=lowercase), dtype, result.dtype)


def _sides(pads: tuple[tuple[int, int], ...]) -> list[int]:
    return [side for sides in zip(*pads) for side in sides]


def _convolved(
    b: GraphBuilder,
    operator: str,
    conv: Convolution,
    x: str,
    filter: str,
    *bias: str,
    **more: list[int],
) -> str:
    x = b.transpose(x, permutation(conv.layout, "NCHW"))
    filter = b.transpose(filter, permutation(conv.filter_layout, "NCHW"))
    if not is_static(pads := _sides(conv.pads)):
        # An attribute cannot hold padding that depends on the size of the image.
        x, pads = b("Pad", x, b.integers(pads), "", b.constant([2, 3])), [0] * 4
    y = b(
        operator,
        x,
        filter,
        *bias,
        strides=conv.strides,
        dilations=conv.dilations,
        pads=pads,
        group=conv.groups,
        **more,
    )
    return b.transpose(y, permutation("NCHW", conv.layout))


@writer(ge.Conv2D, when=_is_single)
def convolution(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    conv = Convolution.of(node, node.inputs["x"].spec.shape, node.inputs["filter"].spec.shape)
    return _convolved(b, "Conv", conv, *names(node))


def _unreached(conv: Convolution) -> list[int]:
    """The cells at the end of each axis that no window covers."""
    geometry = zip(conv.padded, conv.filter[2:], conv.dilations, conv.strides)
    return [(n - (size - 1) * dilation - 1) % stride for n, size, dilation, stride in geometry]


def _is_plain_transposed_convolution(node: ge.Node) -> bool:
    conv = Convolution.of(node, node.infer()[0].shape, node.inputs["filter"].shape)
    return _is_single(node) and is_static([*_sides(conv.pads), *_unreached(conv)])


@writer(ge.Conv2DBackpropInput, when=_is_plain_transposed_convolution)
def transposed_convolution(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    filter, dy = node.operands
    conv = Convolution.of(node, result.shape, filter.spec.shape)
    return _convolved(
        b, "ConvTranspose", conv, dy.name, filter.name, output_padding=_unreached(conv)
    )


def _pool_padding(pool: Pooling) -> dict[str, Any] | None:
    """The attribute that gives the padding, if ONNX has one."""
    if not is_static(pool.sizes) or any(pool.overhang):
        return None
    if is_static(pads := _sides(pool.pads)):
        is_narrow = all(max(pair) < size for pair, size in zip(pool.pads, pool.sizes))
        return {"pads": pads} if is_narrow else None
    same = _sides(tuple(map(same_padding, pool.extents, pool.sizes, pool.strides)))
    # Runtimes differ on where a window starts that is narrower than its stride.
    has_no_gaps = all(size >= stride for size, stride in zip(pool.sizes, pool.strides))
    is_same = has_no_gaps and same_shape(tuple(pads), tuple(same))
    return {"auto_pad": "SAME_UPPER"} if is_same else None


def _is_plain_pooling(node: ge.Node) -> bool:
    padding = _pool_padding(Pooling.of(node, node.inputs["x"].shape))
    return _is_single(node) and padding is not None and not node.attrs.get("divisor_override")


@writer(ge.MaxPool, ge.MaxPoolV3, ge.AvgPool, ge.AvgPoolV2, when=_is_plain_pooling)
def pooling(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    (x,) = node.operands
    pool = Pooling.of(node, x.spec.shape)
    planar = {"kernel_shape": pool.sizes, "strides": pool.strides, **(_pool_padding(pool) or {})}
    y = b.transpose(x.name, permutation(pool.layout, "NCHW"))
    if node.operator in (ge.MaxPool, ge.MaxPoolV3):
        y = b("MaxPool", y, **planar)
    else:
        y = b(
            "AveragePool", y, count_include_pad=int(not node.attrs.get("exclusive", True)), **planar
        )
    return b.transpose(y, permutation("NCHW", pool.layout))


@writer(ge.BatchNorm, when=lambda node: _is_single(node) and not node.attrs["is_training"])
def batch_norm(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    x, *statistics = names(node)
    layout = layout_of(node, "x", result.shape)
    first = "NC" + layout.replace("N", "").replace("C", "")
    y = b(
        "BatchNormalization",
        b.transpose(x, permutation(layout, first)),
        *statistics,
        epsilon=node.attrs["epsilon"],
    )
    return b.transpose(y, permutation(first, layout))


def _scales_what_it_normalises(node: ge.Node) -> bool:
    return _is_single(node) and node.attrs["begin_norm_axis"] == node.attrs["begin_params_axis"]


@writer(ge.LayerNorm, when=_scales_what_it_normalises)
def layer_norm(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    return b(
        "LayerNormalization",
        *names(node),
        axis=node.attrs["begin_norm_axis"],
        epsilon=node.attrs["epsilon"],
    )
