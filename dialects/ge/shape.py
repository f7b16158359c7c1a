"""Operators that rearrange elements."""

from collections.abc import Sequence
from math import prod

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Attr, DynamicInput, DynamicOutput, Input, Output
from msir.dialects.ge.shapes import Axes, as_tuple, broadcast, normal_axes, normal_axis, with_extent

__all__ = ["BroadcastTo", "ConcatV2", "Iota", "Reshape", "Split", "Transpose"]


class Reshape(Operator):
    """The same elements in another shape, which replaces `num_axes` axes from `axis` on."""

    inputs = (Input("x", t.ALL), Input("shape", t.INDEX, static=True))
    outputs = (Output("y", t.ALL),)
    attrs = (Attr("axis", Kind.INT, 0), Attr("num_axes", Kind.INT, -1))

    @staticmethod
    def infer(x: Spec, shape: Axes, axis: int, num_axes: int) -> Spec:
        start = axis if axis >= 0 else x.ndim + axis + 1
        stop = x.ndim if num_axes == -1 else start + num_axes
        if not 0 <= start <= stop <= x.ndim:
            raise ValueError(f"cannot replace {num_axes} axes from {axis} of shape {x.shape}")
        target = (*x.shape[:start], *as_tuple(shape), *x.shape[stop:])
        if target.count(-1) == 1 and (known := -prod(target)) > 0:
            target = with_extent(target, target.index(-1), x.size // known)
        if prod(target) != x.size or min(target, default=0) < 0:
            raise ValueError(f"cannot turn shape {x.shape} into shape {shape}")
        return x.reshaped(target)


class Transpose(Operator):
    """Axis `i` of the result is axis `perm[i]` of `x`."""

    inputs = (Input("x", t.BASIC), Input("perm", t.INDEX, static=True))
    outputs = (Output("y", t.BASIC),)
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec, perm: Axes) -> Spec:
        if len(as_tuple(perm)) != x.ndim:
            raise ValueError(f"needs a permutation of the axes of shape {x.shape}, got {perm}")
        return x.reshaped([x.shape[axis] for axis in normal_axes(perm, x.ndim)])


class BroadcastTo(Operator):
    """`x` repeated along new axes and along those of extent 1."""

    T = t.BASIC | {t.BOOL, t.STRING}
    inputs = (Input("x", T), Input("shape", t.INDEX, static=True))
    outputs = (Output("y", T),)
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec, shape: Axes) -> Spec:
        target = as_tuple(shape)
        if min(target, default=0) < 0 or broadcast(x.shape, target) != target:
            raise ValueError(f"cannot stretch shape {x.shape} to shape {target}")
        return x.reshaped(target)


class Iota(Operator):
    """0, 1, ..., `count` - 1."""

    outputs = (Output("y", {t.I64}),)
    attrs = (Attr("count", Kind.INT),)
    portable = False

    @staticmethod
    def infer(count: int) -> Spec:
        if count < 0:
            raise ValueError(f"needs a count of 0 or more, got {count}")
        return Spec((count,), t.I64)


class ConcatV2(Operator):
    """The inputs end to end along `concat_dim`."""

    T = t.BASIC | {t.BOOL, t.STRING}
    inputs = (DynamicInput("x", T), Input("concat_dim", t.INDEX, static=True))
    outputs = (Output("y", T),)
    attrs = (Attr("N", Kind.INT, 1),)
    agree = ("x",)
    also = t.ORDINARY

    @staticmethod
    def infer(x: Sequence[Spec], concat_dim: Axes, N: int) -> Spec:
        check_count(x, N)
        axis = normal_axis(concat_dim, x[0].ndim)
        if len({(part.ndim, with_extent(part.shape, axis, 0)) for part in x}) > 1:
            shapes = ", ".join(str(part.shape) for part in x)
            raise ValueError(f"needs shapes that differ only along axis {axis}, got {shapes}")
        return x[0].reshaped(with_extent(x[0].shape, axis, sum(part.shape[axis] for part in x)))


class Split(Operator):
    """`num_split` equal parts along `split_dim`."""

    T = t.REAL | t.QUANTIZED | {t.BOOL, t.C64, t.C128}
    inputs = (Input("split_dim", {t.I32}, static=True), Input("x", T))
    outputs = (DynamicOutput("y", T),)
    attrs = (Attr("num_split", Kind.INT),)

    @staticmethod
    def infer(split_dim: Axes, x: Spec, num_split: int) -> list[Spec]:
        axis = normal_axis(split_dim, x.ndim)
        if num_split < 1 or x.shape[axis] % num_split:
            raise ValueError(
                f"cannot cut axis {axis} of shape {x.shape} into {num_split} equal parts"
            )
        return [x.reshaped(with_extent(x.shape, axis, x.shape[axis] // num_split))] * num_split


def check_count(x: Sequence[Spec], count: int) -> None:
    if count != len(x) or not x:
        raise ValueError(f"needs N = {count} inputs for 'x', and at least one, got {len(x)}")


def check_shape(what: str, found: Shape, expected: Shape) -> None:
    if found != expected:
        raise ValueError(f"needs '{what}' of shape {expected}, got {found}")
