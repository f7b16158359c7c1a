"""Operators that read or replace a part of a tensor."""

from typing import Any

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import check_shape
from msir.dialects.ge.operator import Node, Operator
from msir.dialects.ge.prototype import Attr, Input, OptionalInput, Output
from msir.dialects.ge.selection import Run, Selection
from msir.dialects.ge.shapes import Axes, as_extents, as_tuple, normal_axes
from msir.dialects.symbolic import identical, require_at_least

__all__ = [
    "GatherNd",
    "ScatterMaximum",
    "ScatterMinimum",
    "Slice",
    "SliceUpdate",
    "StridedSlice",
    "StridedSliceGrad",
    "StridedSliceV2",
    "TensorScatterAdd",
    "TensorScatterUpdate",
]


def _key(node: Node) -> list[Any]:
    """The NumPy index that the entries and the masks of a strided slice spell."""
    begin, end = as_tuple(node.inputs["begin"]), as_tuple(node.inputs["end"])
    given = node.inputs["strides"]
    strides = (1,) * len(begin) if given is None else as_tuple(given)
    if not len(begin) == len(end) == len(strides):
        raise ValueError("needs 'begin', 'end' and 'strides' of one length")

    def entry(i: int) -> Any:
        def masked(name: str) -> bool:
            return bool(node.attrs[f"{name}_mask"] >> i & 1)

        if masked("ellipsis"):
            return ...
        if masked("new_axis"):
            return None
        if masked("shrink_axis"):
            return begin[i]
        if not strides[i]:
            raise ValueError(f"needs 'strides' other than 0, got {strides}")
        start, stop = None if masked("begin") else begin[i], None if masked("end") else end[i]
        return slice(start, stop, strides[i])

    return [entry(i) for i in range(len(begin))]


class StridedSlice(Operator):
    """NumPy's basic indexing. Bit `i` of a mask applies to entry `i` of `begin`, `end`, `strides`."""

    inputs = (
        Input("x", t.BASIC),
        Input("begin", t.INDEX, static=True),
        Input("end", t.INDEX, static=True),
        Input("strides", t.INDEX, static=True),
    )
    outputs = (Output("y", t.BASIC),)
    attrs = (
        Attr("begin_mask", Kind.INT, 0),
        Attr("end_mask", Kind.INT, 0),
        Attr("ellipsis_mask", Kind.INT, 0),
        Attr("new_axis_mask", Kind.INT, 0),
        Attr("shrink_axis_mask", Kind.INT, 0),
    )
    also = t.ORDINARY

    @staticmethod
    def infer(node: Node, x: Spec) -> Spec:
        return x.reshaped(StridedSlice.selection(node, x.shape).shape)

    key = staticmethod(_key)

    @staticmethod
    def selection(node: Node, shape: Shape) -> Selection:
        return Selection.of(_key(node), shape)


class SliceUpdate(Operator):
    """`x`, with `value[i]` in place of the element at `begin + i * strides`."""

    inputs = (Input("x", t.ORDINARY), Input("value", t.ORDINARY))
    outputs = (Output("y", t.ORDINARY),)
    attrs = (Attr("begin", Kind.LIST_INT), Attr("strides", Kind.LIST_INT))
    agree = ("x", "value")
    portable = False

    @staticmethod
    def infer(x: Spec, value: Spec, begin: Shape, strides: Shape) -> Spec:
        if not x.ndim == value.ndim == len(begin) == len(strides):
            raise ValueError("needs 'x', 'value', 'begin' and 'strides' of one rank")
        written = SliceUpdate.selection(value.shape, begin, strides)
        for run, extent in zip(written.runs, x.shape):
            least, greatest = (run.start, run.last)[:: 1 if run.step > 0 else -1]
            if not identical(run.length, 0) and not (
                least >= 0 and require_at_least(extent, greatest + 1)
            ):
                raise ValueError(
                    f"writes cells {least} to {greatest} of an axis of extent {extent}"
                )
        return x

    @staticmethod
    def selection(shape: Shape, begin: Shape, strides: Shape) -> Selection:
        if 0 in strides:
            raise ValueError(f"needs 'strides' other than 0, got {strides}")
        return Selection(tuple(map(Run, begin, shape, strides)), shape)


def _addressed(x: Spec, indices: Spec) -> Shape:
    """The shape of what the rows of `indices` pick from `x`."""
    if not indices.shape or indices.shape[-1] > x.ndim:
        raise ValueError(f"cannot index shape {x.shape} with 'indices' of shape {indices.shape}")
    return indices.shape[:-1] + x.shape[indices.shape[-1] :]


class GatherNd(Operator):
    """`x[row]` for each row of `indices`. An index out of range is an IndexError."""

    T = t.REAL | t.QUANTIZED | {t.BOOL, t.STRING, t.C64, t.C128}
    inputs = (Input("x", T), Input("indices", t.INDEX))
    outputs = (Output("y", T),)
    attrs = (Attr("negative_index_support", Kind.BOOL, False),)
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec, indices: Spec) -> Spec:
        return x.reshaped(_addressed(x, indices))


class Scatter(Operator):
    agree = ("x", "updates")
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec, indices: Spec, updates: Spec) -> Spec:
        check_shape("updates", updates.shape, _addressed(x, indices))
        return x


class TensorScatterUpdate(Scatter):
    """`x` with `updates` at the rows of `indices`. For duplicate indices the last update wins."""

    T = t.BASIC | {t.BOOL, t.STRING}
    inputs = (Input("x", T), Input("indices", t.INDEX), Input("updates", T))
    outputs = (Output("y", T),)


class TensorScatterAdd(Scatter):
    """`x` plus `updates` at the rows of `indices`. Duplicate indices accumulate."""

    T = {t.F32, t.F16, t.I8, t.I32, t.U8}
    inputs = (Input("x", T), Input("indices", t.INDEX), Input("updates", T))
    outputs = (Output("y", T),)
    also = t.REAL | t.COMPLEX


class ScatterMaximum(Scatter):
    """`x`, raised to `updates` at the rows of `indices`. Equal winners share the gradient."""

    T = t.REAL | {t.BOOL}
    inputs = (Input("x", T), Input("indices", t.INDEX), Input("updates", T))
    outputs = (Output("y", T),)
    also = T
    portable = False


class ScatterMinimum(Scatter):
    """`x`, lowered to `updates` at the rows of `indices`. Equal winners share the gradient."""

    inputs, outputs, also = ScatterMaximum.inputs, ScatterMaximum.outputs, ScatterMaximum.also
    portable = False


class Slice(Operator):
    """`size` elements from `offsets` on, along each axis. A size of -1 takes the rest."""

    inputs = (
        Input("x", t.BASIC),
        Input("offsets", t.INDEX, static=True),
        Input("size", t.INDEX, static=True),
    )
    outputs = (Output("y", t.BASIC),)
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec, offsets: Axes, size: Axes) -> Spec:
        starts, sizes = as_tuple(offsets), as_tuple(size)
        shape = [n - at if count == -1 else count for n, at, count in zip(x.shape, starts, sizes)]
        fits = all(0 <= at <= at + count <= n for n, at, count in zip(x.shape, starts, shape))
        if not fits or not len(starts) == len(sizes) == x.ndim:
            raise ValueError(f"cannot take {sizes} elements from {starts} on, of shape {x.shape}")
        return x.reshaped(shape)


class StridedSliceV2(Operator):
    """StridedSlice whose entries apply to `axes`, if given, and whose `strides` default to 1."""

    inputs = (
        Input("x", t.BASIC | {t.BOOL}),
        Input("begin", t.INDEX, static=True),
        Input("end", t.INDEX, static=True),
        OptionalInput("axes", t.INDEX, static=True),
        OptionalInput("strides", t.INDEX, static=True),
    )
    outputs = (Output("y", t.BASIC),)
    attrs = (
        Attr("begin_mask", Kind.INT, 0),
        Attr("end_mask", Kind.INT, 0),
        Attr("ellipsis_mask", Kind.INT, 0),
        Attr("new_axis_mask", Kind.INT, 0),
        Attr("shrink_axis_mask", Kind.INT, 0),
    )

    @staticmethod
    def infer(node: Node, x: Spec) -> Spec:
        return x.reshaped(StridedSliceV2.selection(node, x.shape).shape)

    @staticmethod
    def selection(node: Node, shape: Shape) -> Selection:
        key = _key(node)
        if node.inputs["axes"] is None:
            return Selection.of(key, shape)
        axes = normal_axes(node.inputs["axes"], len(shape))
        if len(axes) != len(key) or None in key or ... in key:
            raise ValueError("needs one of 'axes' for each entry, and then no ellipsis or new axis")
        entries = dict(zip(axes, key))
        return Selection.of([entries.get(axis, slice(None)) for axis in range(len(shape))], shape)


class StridedSliceGrad(Operator):
    """Zeros of `shape`, with `dy` where StridedSlice would read."""

    inputs = (
        Input("shape", t.INDEX, static=True),
        Input("begin", t.INDEX, static=True),
        Input("end", t.INDEX, static=True),
        Input("strides", t.INDEX, static=True),
        Input("dy", t.BASIC),
    )
    outputs = (Output("output", t.BASIC),)
    attrs = (
        Attr("begin_mask", Kind.INT, 0),
        Attr("end_mask", Kind.INT, 0),
        Attr("ellipsis_mask", Kind.INT, 0),
        Attr("new_axis_mask", Kind.INT, 0),
        Attr("shrink_axis_mask", Kind.INT, 0),
    )

    @staticmethod
    def infer(node: Node, shape: Axes, dy: Spec) -> Spec:
        extents = as_extents("shape", shape)
        check_shape("dy", dy.shape, StridedSlice.selection(node, extents).shape)
        return dy.reshaped(extents)
