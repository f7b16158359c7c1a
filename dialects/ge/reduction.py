"""Operators that combine the elements along some axes."""

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Attr, Input, Output
from msir.dialects.ge.shapes import Axes, as_tuple, normal_axes, normal_axis, reduced
from msir.dialects.symbolic import require_at_least

__all__ = [
    "ArgMaxV2",
    "ArgMin",
    "Cumprod",
    "Cumsum",
    "ReduceAll",
    "ReduceAny",
    "ReduceMax",
    "ReduceMean",
    "ReduceMin",
    "ReduceProd",
    "ReduceSum",
    "RunningMax",
]


class Reduction(Operator):
    """Empty `axes` reduce nothing."""

    @staticmethod
    def infer(x: Spec, axes: Axes, keep_dims: bool) -> Spec:
        return x.reshaped(reduced(x.shape, axes, keep_dims))


class ReduceSum(Reduction):
    """The sum along `axes`."""

    inputs = (Input("x", t.NUMBER), Input("axes", t.INDEX, static=True))
    outputs = (Output("y", t.NUMBER),)
    attrs = (Attr("keep_dims", Kind.BOOL, False),)


class ReduceProd(Reduction):
    """The product along `axes`."""

    inputs = (Input("x", t.NUMBER), Input("axes", t.INDEX, static=True))
    outputs = (Output("y", t.NUMBER),)
    attrs = (Attr("keep_dims", Kind.BOOL, False),)


class Extremum(Reduction):
    also = t.REAL | {t.BOOL}

    @staticmethod
    def infer(x: Spec, axes: Axes, keep_dims: bool) -> Spec:
        if not all(require_at_least(x.shape[axis], 1) for axis in normal_axes(axes, x.ndim)):
            raise ValueError(f"has no value along an empty axis of shape {x.shape}")
        return Reduction.infer(x, axes, keep_dims)


class ReduceMax(Extremum):
    """The largest element along `axes`, or NaN if there is one."""

    inputs = (Input("x", t.NUMBER), Input("axes", t.INDEX, static=True))
    outputs = (Output("y", t.NUMBER),)
    attrs = (Attr("keep_dims", Kind.BOOL, False),)


class ReduceMin(Extremum):
    """The smallest element along `axes`, or NaN if there is one."""

    inputs = (Input("x", t.NUMBER), Input("axes", t.INDEX, static=True))
    outputs = (Output("y", t.NUMBER),)
    attrs = (Attr("keep_dims", Kind.BOOL, False),)


class ReduceAll(Reduction):
    """Whether every element along `axes` is true."""

    inputs = (Input("x", {t.BOOL}), Input("axes", t.INDEX, static=True))
    outputs = (Output("y", {t.BOOL}),)
    attrs = (Attr("keep_dims", Kind.BOOL, False),)


class ReduceAny(Reduction):
    """Whether some element along `axes` is true."""

    inputs = (Input("x", {t.BOOL}), Input("axes", t.INDEX, static=True))
    outputs = (Output("y", {t.BOOL}),)
    attrs = (Attr("keep_dims", Kind.BOOL, False),)


class ReduceMean(Operator):
    """The mean along `axes`; for integers the result is truncated."""

    inputs = (Input("x", t.NUMBER), Input("axes", t.INDEX, static=True))
    outputs = (Output("y", t.NUMBER),)
    attrs = (Attr("keep_dims", Kind.BOOL, False), Attr("noop_with_empty_axes", Kind.BOOL, True))

    @staticmethod
    def infer(x: Spec, axes: Axes, keep_dims: bool, noop_with_empty_axes: bool) -> Spec:
        every = not as_tuple(axes) and not noop_with_empty_axes
        return Reduction.infer(x, range(x.ndim) if every else axes, keep_dims)


class ArgExtremum(Operator):
    also = t.REAL | {t.BOOL}

    @staticmethod
    def infer(x: Spec, dimension: Axes, dtype: t.DType) -> Spec:
        if dtype not in t.INDEX:
            raise TypeError(f"gives Int32 or Int64, not {dtype}")
        return Extremum.infer(x, normal_axis(dimension, x.ndim), False).cast(dtype)


class ArgMaxV2(ArgExtremum):
    """The position of the first largest element along `dimension`."""

    inputs = (Input("x", t.NUMBER), Input("dimension", t.INDEX, static=True))
    outputs = (Output("y", t.INDEX),)
    attrs = (Attr("dtype", Kind.TYPE, t.I64),)


class ArgMin(ArgExtremum):
    """The position of the first smallest element along `dimension`."""

    inputs = (Input("x", t.NUMBER), Input("dimension", t.INDEX, static=True))
    outputs = (Output("y", t.INDEX),)
    attrs = (Attr("dtype", Kind.TYPE, t.I64),)


class Cumsum(Operator):
    """The running sum along `axis`."""

    T = t.REAL | {t.C64, t.C128}
    inputs = (Input("x", T), Input("axis", t.INDEX, static=True))
    outputs = (Output("y", T),)
    attrs = (Attr("exclusive", Kind.BOOL, False), Attr("reverse", Kind.BOOL, False))
    also = t.REAL

    @staticmethod
    def infer(x: Spec, axis: Axes) -> Spec:
        normal_axis(axis, x.ndim)
        return x


class Cumprod(Operator):
    """The running product along `axis`."""

    inputs = (Input("x", t.NUMBER), Input("axis", t.INDEX, static=True))
    outputs = (Output("y", t.NUMBER),)
    attrs = (Attr("exclusive", Kind.BOOL, False), Attr("reverse", Kind.BOOL, False))
    infer = staticmethod(Cumsum.infer)


class RunningMax(Operator):
    """The largest element so far along `axis`. It is NaN from the first NaN on."""

    inputs = (Input("x", t.REAL | {t.BOOL}), Input("axis", t.INDEX, static=True))
    outputs = (Output("y", t.REAL | {t.BOOL}),)
    portable = False
    infer = staticmethod(Cumsum.infer)
