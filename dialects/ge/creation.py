"""Operators that make a tensor from a shape, from bounds or from positions."""

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import check_choice, check_rank
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Attr, Input, Output
from msir.dialects.ge.shapes import Axes, as_extents, normal_axis, one_number

__all__ = ["Fill", "OneHot", "OnesLike", "Shape", "Size", "Tril", "Triu", "ZerosLike"]


def _index_dtype(code: int) -> DType:
    check_choice("dtype", t.from_code(code), (t.I32, t.I64))
    return t.from_code(code)


class Shape(Operator):
    """The extents of `x`, in the dtype whose DataType code is `dtype`."""

    inputs = (Input("x", t.REAL | {t.BOOL, t.STRING}),)
    outputs = (Output("y", t.INDEX),)
    attrs = (Attr("dtype", Kind.INT, 3),)
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec, dtype: int) -> Spec:
        return Spec((x.ndim,), _index_dtype(dtype))


class Size(Operator):
    """The number of elements of `x`, in the dtype whose DataType code is `dtype`."""

    inputs = (Input("x", t.INTEGER | t.FLOATING | {t.BOOL, t.STRING}),)
    outputs = (Output("y", t.INDEX),)
    attrs = (Attr("dtype", Kind.INT, 3),)
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec, dtype: int) -> Spec:
        return Spec((), _index_dtype(dtype))


class Fill(Operator):
    """The one element of `value`, throughout the shape `dims`."""

    T = t.REAL | t.QUANTIZED | {t.BOOL, t.C128, t.C64, t.STRING}
    inputs = (Input("dims", t.INDEX, static=True), Input("value", T))
    outputs = (Output("y", T),)

    @staticmethod
    def infer(dims: Axes, value: Spec) -> Spec:
        if value.size != 1:
            raise ValueError(f"needs one element for 'value', got shape {value.shape}")
        return value.reshaped(as_extents("dims", dims))


class Like(Operator):
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec) -> Spec:
        return x


class ZerosLike(Like):
    """Zeros in the shape and dtype of `x`."""

    T = t.BASIC | {t.VARIANT}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)


class OnesLike(Like):
    """Ones in the shape and dtype of `x`."""

    T = t.SIGNED | t.ANY_FLOAT | {t.BOOL, t.C128, t.U16, t.U8}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)


class Triangle(Operator):
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec) -> Spec:
        check_rank("x", x.shape, 2)
        return x


class Tril(Triangle):
    """The matrices of `x`, with zeros above `diagonal`."""

    inputs = (Input("x", t.BASIC),)
    outputs = (Output("y", t.BASIC),)
    attrs = (Attr("diagonal", Kind.INT, 0),)


class Triu(Triangle):
    """The matrices of `x`, with zeros below `diagonal`."""

    inputs = (Input("x", t.BASIC),)
    outputs = (Output("y", t.BASIC),)
    attrs = (Attr("diagonal", Kind.INT, 0),)


class OneHot(Operator):
    """Along a new `axis` of extent `depth`, `on_value` at position `x`, and `off_value` elsewhere."""

    inputs = (
        Input("x", t.INDEX | {t.U8}),
        Input("depth", t.INDEX, static=True),
        Input("on_value", t.BASIC),
        Input("off_value", t.BASIC),
    )
    outputs = (Output("y", t.BASIC),)
    attrs = (Attr("axis", Kind.INT, -1),)
    agree = ("on_value", "off_value")
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec, depth: Axes, on_value: Spec, off_value: Spec, axis: int) -> Spec:
        if on_value.size != 1 or off_value.size != 1:
            raise ValueError("needs one element each for 'on_value' and 'off_value'")
        at, extent = normal_axis(axis, x.ndim + 1), as_extents("depth", one_number("depth", depth))
        return on_value.reshaped(x.shape[:at] + extent + x.shape[at:])
