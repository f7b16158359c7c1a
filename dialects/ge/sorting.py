"""Sorting."""

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Attr, Input, Output
from msir.dialects.ge.shapes import Axes, normal_axis, one_number, with_extent
from msir.dialects.symbolic import require_at_least

__all__ = ["Sort", "SortOrder", "TopKOrder", "TopKV2"]


class SortOrder(Operator):
    """The stable argsort of the last axis, in ascending order. NaN is last."""

    inputs = (Input("x", t.REAL | {t.BOOL}),)
    outputs = (Output("y", {t.I64}),)
    portable = False

    @staticmethod
    def infer(x: Spec) -> Spec:
        if not x.shape:
            raise ValueError("needs a tensor of rank 1 or more")
        return x.cast(t.I64)


class TopKOrder(Operator):
    """The positions of the `count` smallest or `largest` elements of the last axis, in order.

    Equal elements keep their order, and NaN is largest.
    """

    inputs = (Input("x", t.REAL | {t.BOOL}),)
    outputs = (Output("y", {t.I64}),)
    attrs = (Attr("count", Kind.INT), Attr("largest", Kind.BOOL, False))
    portable = False

    @staticmethod
    def infer(x: Spec, count: int) -> Spec:
        order = SortOrder.infer(x)
        if count < 0 or not require_at_least(x.shape[-1], count):
            raise ValueError(f"cannot take {count} elements from the rows of shape {x.shape}")
        return order.reshaped((*x.shape[:-1], count))


class Sort(Operator):
    """The elements in order along `axis`, and their positions. Always stable; NaN is largest."""

    T = t.SIGNED | t.FLOAT | {t.U8}
    inputs = (Input("x", T),)
    outputs = (Output("y1", T), Output("y2", {t.I32}))
    attrs = (
        Attr("axis", Kind.INT, -1),
        Attr("descending", Kind.BOOL, False),
        Attr("stable", Kind.BOOL, False),
    )
    also = t.REAL | {t.BOOL}

    @staticmethod
    def infer(x: Spec, axis: int) -> list[Spec]:
        normal_axis(axis, x.ndim)
        return [x, x.cast(t.I32)]


class TopKV2(Operator):
    """The first `k` results of Sort along `dim`, which are in order whether or not `sorted`."""

    inputs = (Input("x", t.REAL), Input("k", {t.I32}, static=True))
    outputs = (Output("values", t.REAL), Output("indices", {t.I32}))
    attrs = (
        Attr("sorted", Kind.BOOL, True),
        Attr("dim", Kind.INT, -1),
        Attr("largest", Kind.BOOL, True),
    )

    @staticmethod
    def infer(x: Spec, k: Axes, dim: int) -> list[Spec]:
        axis, count = normal_axis(dim, x.ndim), one_number("k", k)
        if count < 0 or not require_at_least(x.shape[axis], count):
            raise ValueError(f"cannot take {count} elements from axis {axis} of shape {x.shape}")
        values = x.reshaped(with_extent(x.shape, axis, count))
        return [values, values.cast(t.I32)]
