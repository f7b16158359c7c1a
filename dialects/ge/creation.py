"""Operators that make a tensor from a shape, from bounds or from positions."""

from math import ceil

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Array, DType, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import check_choice, check_rank
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Attr, Input, Output
from msir.dialects.ge.shapes import Axes, as_extents, broadcast, normal_axis, one_number

__all__ = [
    "BroadcastGradientArgs",
    "Fill",
    "OneHot",
    "OnesLike",
    "Range",
    "Shape",
    "Size",
    "Tril",
    "Triu",
    "ZerosLike",
]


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


class Range(Operator):
    """From `start`, in steps of `delta`, up to but not including `limit`."""

    T = t.ANY_FLOAT | t.INDEX
    inputs = (
        Input("start", T, static=True),
        Input("limit", T, static=True),
        Input("delta", T, static=True),
    )
    outputs = (Output("y", T),)
    keeps_static_arrays = True

    @staticmethod
    def infer(start: Array, limit: Array, delta: Array) -> Spec:
        dtype = _common_dtype(start, limit, delta)
        if any(np.size(bound) != 1 for bound in (start, limit, delta)):
            raise ValueError("needs one element each for 'start', 'limit' and 'delta'")
        first, last, step = (np.asarray(bound).item() for bound in (start, limit, delta))
        if not step or not 0 <= (steps := (last - first) / step) < np.inf:
            raise ValueError(f"cannot go from {first} to {last} in steps of {step}")
        if dtype.is_integer:
            return Spec((len(range(first, last, step)),), dtype)
        # As in TensorFlow, the quotient has the precision of the bounds: 0.3 / 0.1 must not pass 3.
        precise = np.float64 if dtype is t.F64 else np.float32
        return Spec((ceil(precise(steps)),), dtype)


class BroadcastGradientArgs(Operator):
    """The axes to sum over to undo the broadcast of the shapes `x1` and `x2`, for each of them.

    As in TensorFlow, they include those where both have extent 1, unless the shapes are equal.
    """

    inputs = (Input("x1", t.INDEX, static=True), Input("x2", t.INDEX, static=True))
    outputs = (Output("y1", t.INDEX), Output("y2", t.INDEX))
    keeps_static_arrays = True

    @staticmethod
    def infer(x1: Array, x2: Array) -> list[Spec]:
        dtype = _common_dtype(x1, x2)
        return [Spec((len(axes),), dtype) for axes in BroadcastGradientArgs.axes(x1, x2)]

    @staticmethod
    def axes(x1: Array, x2: Array) -> list[list[int]]:
        first, second = (
            as_extents(name, np.ravel(x).tolist()) for name, x in (("x1", x1), ("x2", x2))
        )
        rank = len(broadcast(first, second))
        aligned = [(1,) * (rank - len(shape)) + shape for shape in (first, second)]
        return [
            [axis for axis in range(rank) if shape[axis] == 1 and first != second]
            for shape in aligned
        ]


def _common_dtype(*arrays: Array) -> DType:
    first, *others = (t.from_numpy(np.asarray(array).dtype) for array in arrays)
    for other in set(others) - {first}:
        raise TypeError(
            f"needs one dtype, got {first} and {other}; insert a Cast with dst_type = {first.code}"
        )
    return first
