"""Sums of products: matrix products and convolutions."""

from typing import NamedTuple

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType, Shape, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.node import Node
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Attr, Input, OptionalInput, Output
from msir.dialects.ge.shape import check_shape
from msir.dialects.ge.shapes import broadcast, relaid, window_count

__all__ = [
    "BatchMatMul",
    "Contract",
    "Conv2D",
    "Conv2DBackpropFilter",
    "Conv2DBackpropInput",
    "MatMul",
]


class Contract(Operator):
    """An Einstein sum such as "ik,kj->ij", in which every letter stands in two terms or three."""

    T = t.REAL | t.COMPLEX
    inputs = (Input("x1", T), Input("x2", T))
    outputs = (Output("y", T),)
    attrs = (Attr("equation", Kind.STRING),)
    agree = ("x1", "x2")
    portable = False

    @staticmethod
    def infer(x1: Spec, x2: Spec, equation: str) -> Spec:
        left, right, result = terms = Contract.terms(equation)
        letters = "".join(terms)
        if (
            (len(left), len(right)) != (x1.ndim, x2.ndim)
            or any(len(set(term)) != len(term) for term in terms)
            or any(letters.count(c) < 2 or not (c.isascii() and c.isalpha()) for c in letters)
        ):
            raise ValueError(f'cannot apply "{equation}" to shapes {x1.shape} and {x2.shape}')
        extents = dict(zip(left, x1.shape))
        for letter, extent in zip(right, x2.shape):
            if extents.setdefault(letter, extent) != extent:
                raise ValueError(
                    f"has two extents for '{letter}' in shapes {x1.shape} and {x2.shape}"
                )
        return x1.reshaped([extents[letter] for letter in result])

    @staticmethod
    def terms(equation: str) -> tuple[str, str, str]:
        operands, _, result = equation.partition("->")
        left, _, right = operands.partition(",")
        return left, right, result


def _product_shape(x1: Spec, x2: Spec, transpose_x1: bool, transpose_x2: bool) -> Shape:
    if min(x1.ndim, x2.ndim) < 2:
        raise ValueError(f"needs matrices, got shapes {x1.shape} and {x2.shape}")
    rows, inner = x1.shape[-2:][:: -1 if transpose_x1 else 1]
    other_inner, columns = x2.shape[-2:][:: -1 if transpose_x2 else 1]
    if inner != other_inner:
        raise ValueError(
            f"needs equal inner dimensions, got {inner} and {other_inner} "
            f"from shapes {x1.shape} and {x2.shape}"
        )
    return (*broadcast(x1.shape[:-2], x2.shape[:-2]), rows, columns)


class MatMul(Operator):
    """The product of two matrices, plus `bias` on each row."""

    T = t.FLOAT | {t.I32}
    inputs = (Input("x1", T), Input("x2", T), OptionalInput("bias", T))
    outputs = (Output("y", T),)
    attrs = (Attr("transpose_x1", Kind.BOOL, False), Attr("transpose_x2", Kind.BOOL, False))
    agree = ("x1", "x2", "bias")
    also = t.REAL | t.COMPLEX

    @staticmethod
    def infer(
        x1: Spec, x2: Spec, bias: Spec | None, transpose_x1: bool, transpose_x2: bool
    ) -> Spec:
        if max(x1.ndim, x2.ndim) > 2:
            raise ValueError(f"needs matrices, got shapes {x1.shape} and {x2.shape}")
        shape = _product_shape(x1, x2, transpose_x1, transpose_x2)
        if bias is not None:
            check_shape("bias", bias.shape, shape[1:])
        return x1.reshaped(shape)


class BatchMatMul(Operator):
    """Matrix products over the last two axes; the others broadcast."""

    T = t.FLOAT | {t.I32}
    inputs = (Input("x1", T), Input("x2", T))
    outputs = (Output("y", T),)
    attrs = (Attr("adj_x1", Kind.BOOL, False), Attr("adj_x2", Kind.BOOL, False))
    agree = ("x1", "x2")
    also = t.REAL

    @staticmethod
    def infer(x1: Spec, x2: Spec, adj_x1: bool, adj_x2: bool) -> Spec:
        return x1.reshaped(_product_shape(x1, x2, adj_x1, adj_x2))


class Convolution(NamedTuple):
    """The geometry of a 2-D convolution or of its gradient. Pairs are (height, width)."""

    layout: str
    filter_layout: str
    x: Shape
    """NHWC."""
    filter: Shape
    """NCHW: outputs, inputs of a group, height, width."""
    strides: Shape
    dilations: Shape
    pads: tuple[tuple[int, int], tuple[int, int]]
    groups: int

    @classmethod
    def of(cls, node: Node, x: Shape, filter: Shape) -> "Convolution":
        """A port's format wins over `data_format`; a filter without one is laid out like `x`."""
        attrs = node.attrs
        # In a gradient, the result stands for what it is the gradient of.
        x_port, filter_port = (name if name in node.inputs else "y" for name in ("x", "filter"))
        layout = node.formats.get(x_port, attrs["data_format"])
        filter_layout = node.formats.get(filter_port, layout)
        if layout not in ("NCHW", "NHWC"):
            raise ValueError(f"needs 'x' in format NCHW or NHWC, got {layout}")
        if filter_layout not in ("NCHW", "NHWC", "HWCN"):
            raise ValueError(f"needs 'filter' in format NCHW, NHWC or HWCN, got {filter_layout}")
        if len(x) != 4 or len(filter) != 4:
            raise ValueError(f"needs 'x' and 'filter' of rank 4, got shapes {x} and {filter}")
        pads = attrs["pads"]
        if len(pads) != 4 or min(pads) < 0:
            raise ValueError(
                f"needs 'pads' of top, bottom, left and right, none negative, got {pads}"
            )
        x, filter = relaid(x, layout, "NHWC"), relaid(filter, filter_layout, "NCHW")
        groups = attrs["groups"]
        if groups < 1 or filter[0] % groups or x[3] != filter[1] * groups:
            raise ValueError(
                f"cannot apply {filter[0]} filters over {filter[1]} channels "
                f"to an input of {x[3]} channels in {groups} group(s)"
            )
        strides, dilations = (
            spatial(attrs[name], layout, name) for name in ("strides", "dilations")
        )
        return cls(
            layout, filter_layout, x, filter, strides, dilations, (pads[:2], pads[2:]), groups
        )

    @property
    def padded(self) -> Shape:
        return tuple(extent + sum(pads) for extent, pads in zip(self.x[1:3], self.pads))

    @property
    def result_shape(self) -> Shape:
        counts = map(window_count, self.padded, self.filter[2:], self.strides, self.dilations)
        return relaid((self.x[0], *counts, self.filter[0]), "NHWC", self.layout)


def spatial(values: Shape, layout: str, what: str) -> Shape:
    """The entries for H and W of an attribute with one for each axis."""
    batch, channel, *rest = relaid(values, layout, "NCHW")
    if (batch, channel) != (1, 1) or min(rest) < 1:
        raise ValueError(f"needs positive '{what}' with 1 for N and C of {layout}, got {values}")
    return tuple(rest)


def _accumulator(dtype: DType) -> DType:
    return t.I32 if dtype is t.I8 else dtype


class Conv2D(Operator):
    """Cross-correlation over H and W, plus `bias`. Int8 gives Int32, and pads with `offset_x`."""

    T = t.FLOAT | {t.I8}
    inputs = (
        Input("x", T),
        Input("filter", T),
        OptionalInput("bias", {t.F32, t.F16, t.I32}),
        OptionalInput("offset_w", {t.I8}),
    )
    outputs = (Output("y", t.FLOAT | {t.I32}),)
    attrs = (
        Attr("strides", Kind.LIST_INT),
        Attr("pads", Kind.LIST_INT),
        Attr("dilations", Kind.LIST_INT, (1, 1, 1, 1)),
        Attr("groups", Kind.INT, 1),
        Attr("data_format", Kind.STRING, "NHWC"),
        Attr("offset_x", Kind.INT, 0),
    )
    agree = ("x", "filter")

    @staticmethod
    def infer(
        node: Node, x: Spec, filter: Spec, bias: Spec | None, offset_w: Spec | None, offset_x: int
    ) -> Spec:
        geometry = Convolution.of(node, x.shape, filter.shape)
        dtype = _accumulator(x.dtype)
        if offset_w is not None:
            raise ValueError("reserves 'offset_w', which must stay unwired")
        if offset_x and (x.dtype is not t.I8 or not -128 <= offset_x <= 127):
            raise ValueError(f"takes an 'offset_x' from -128 to 127, for Int8 only, got {offset_x}")
        if bias is not None:
            check_shape("bias", bias.shape, geometry.filter[:1])
            if bias.dtype is not (expected := t.F32 if dtype is t.BF16 else dtype):
                raise TypeError(
                    f"needs a 'bias' of {expected} for 'x' of {x.dtype}, got {bias.dtype}"
                )
        return Spec(geometry.result_shape, dtype)


class Conv2DBackpropInput(Operator):
    """The gradient of Conv2D with respect to `x`."""

    T = t.FLOATING | {t.BF16}
    inputs = (
        Input("input_size", {t.I32}, static=True),
        Input("filter", T),
        Input("out_backprop", T),
    )
    outputs = (Output("y", T),)
    attrs = (
        Attr("strides", Kind.LIST_INT),
        Attr("pads", Kind.LIST_INT),
        Attr("dilations", Kind.LIST_INT, (1, 1, 1, 1)),
        Attr("groups", Kind.INT, 1),
        Attr("data_format", Kind.STRING, "NHWC"),
    )
    agree = ("filter", "out_backprop")
    also = t.FLOAT

    @staticmethod
    def infer(node: Node, input_size: Shape, filter: Spec, out_backprop: Spec) -> Spec:
        geometry = Convolution.of(node, input_size, filter.shape)
        check_shape("out_backprop", out_backprop.shape, geometry.result_shape)
        return Spec(input_size, _accumulator(filter.dtype))


class Conv2DBackpropFilter(Operator):
    """The gradient of Conv2D with respect to `filter`. Half inputs give Float32."""

    T = t.FLOATING | {t.BF16}
    inputs = (Input("x", T), Input("filter_size", {t.I32}, static=True), Input("out_backprop", T))
    outputs = (Output("y", t.FLOATING),)
    attrs = (
        Attr("strides", Kind.LIST_INT),
        Attr("pads", Kind.LIST_INT),
        Attr("dilations", Kind.LIST_INT, (1, 1, 1, 1)),
        Attr("groups", Kind.INT, 1),
        Attr("data_format", Kind.STRING, "NHWC"),
    )
    agree = ("x", "out_backprop")
    also = t.FLOAT

    @staticmethod
    def infer(node: Node, x: Spec, filter_size: Shape, out_backprop: Spec) -> Spec:
        geometry = Convolution.of(node, x.shape, filter_size)
        check_shape("out_backprop", out_backprop.shape, geometry.result_shape)
        return Spec(filter_size, t.F32 if x.dtype in t.HALF else x.dtype)
