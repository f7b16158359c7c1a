"""Operators that rearrange elements."""

from collections.abc import Sequence
from math import prod

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import check_choice, check_count, check_shape, layout_of
from msir.dialects.ge.operator import Node, Operator
from msir.dialects.ge.prototype import Attr, DynamicInput, DynamicOutput, Input, Output
from msir.dialects.ge.shapes import (
    Axes,
    as_tuple,
    broadcast,
    normal_axes,
    normal_axis,
    one_number,
    reduced,
    relaid,
    with_extent,
)
from msir.dialects.symbolic import Dim, expects_equal, identical, require_equal, require_shape

__all__ = [
    "BroadcastTo",
    "ConcatV2",
    "DepthToSpace",
    "ExpandDims",
    "Flatten",
    "Iota",
    "Pack",
    "Reshape",
    "ReverseV2",
    "SpaceToDepth",
    "Split",
    "SplitV",
    "Squeeze",
    "Tile",
    "TransData",
    "Transpose",
    "Unpack",
    "Unsqueeze",
]


class Reshape(Operator):
    """The same elements in another shape, which replaces `num_axes` axes from `axis` on."""

    inputs = (Input("x", t.ALL), Input("shape", t.INDEX, static=True))
    outputs = (Output("y", t.ALL),)
    attrs = (Attr("axis", Kind.INT, 0), Attr("num_axes", Kind.INT, -1))

    @staticmethod
    def infer(x: Spec, shape: Axes, axis: int, num_axes: int) -> Spec:
        before, after = Reshape.kept(x.shape, axis, num_axes)
        target = (*before, *as_tuple(shape), *after)
        free = [at for at, extent in enumerate(target) if extent < 0]
        if len(free) == 1 and target[free[0]] == -1 and not expects_equal(prod(target), 0):
            target, free = with_extent(target, free[0], x.size // -prod(target)), []
        if not free:
            _pair_extents(x.shape, target)
        if free or not require_equal(x.size, prod(target)):
            raise ValueError(f"cannot turn shape {x.shape} into shape {shape}")
        return x.reshaped(target)

    @staticmethod
    def kept(shape: Shape, axis: int, num_axes: int) -> tuple[Shape, Shape]:
        """The extents before the replaced axes, and those after them."""
        start = axis if axis >= 0 else len(shape) + axis + 1
        stop = len(shape) if num_axes == -1 else start + num_axes
        if not 0 <= start <= stop <= len(shape):
            raise ValueError(f"cannot replace {num_axes} axes from {axis} of shape {shape}")
        return shape[:start], shape[stop:]


def _pair_extents(source: Shape, target: Shape) -> None:
    """Guard that symbols of the two shapes are equal where their hints are.

    An equality between two products of different symbols has no solution, and would specialise them.
    """
    olds, news = ([n for n in shape if type(n) is Dim] for shape in (source, target))
    if len(olds) < 2 or len(news) < 2 or identical(prod(source), prod(target)):
        return
    for is_equal in (identical, expects_equal):
        for old in [*olds]:
            partners = (at for at, new in enumerate(news) if is_equal(old, new))
            if (partner := next(partners, None)) is not None:
                olds = [other for other in olds if other is not old]
                del news[partner]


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
        if any(extent < 0 for extent in target) or broadcast(x.shape, target) != target:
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
    """The inputs concatenated along `concat_dim`."""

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
        first, *others = (with_extent(part.shape, axis, 0) for part in x)
        if any(part.ndim != x[0].ndim for part in x) or not all(
            require_shape(other, first) for other in others
        ):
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
        if num_split < 1 or not require_equal(x.shape[axis] % num_split, 0):
            raise ValueError(
                f"cannot cut axis {axis} of shape {x.shape} into {num_split} equal parts"
            )
        return [x.reshaped(with_extent(x.shape, axis, x.shape[axis] // num_split))] * num_split


class Flatten(Operator):
    """A matrix whose rows run over the axes before `axis`."""

    T = t.INTEGER | t.FLOAT
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)
    attrs = (Attr("axis", Kind.INT, 1),)
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec, axis: int) -> Spec:
        split = axis if axis == x.ndim else normal_axis(axis, x.ndim)
        return x.reshaped((prod(x.shape[:split]), prod(x.shape[split:])))


class Squeeze(Operator):
    """`x` without the axes `axis`, which have extent 1; by default without all such axes."""

    inputs = (Input("x", t.ALL),)
    outputs = (Output("y", t.ALL),)
    attrs = (Attr("axis", Kind.LIST_INT, ()),)

    @staticmethod
    def infer(x: Spec, axis: Shape) -> Spec:
        gone = normal_axes(axis, x.ndim) or [a for a, extent in enumerate(x.shape) if extent == 1]
        if not all(require_equal(x.shape[a], 1) for a in gone):
            raise ValueError(f"needs extent 1 along axes {axis}, got shape {x.shape}")
        return x.reshaped(reduced(x.shape, gone, keep_dims=False))


class Unsqueeze(Operator):
    """`x` with new axes of extent 1, which are `axes` of the result."""

    inputs = (Input("x", t.ALL),)
    outputs = (Output("y", t.ALL),)
    attrs = (Attr("axes", Kind.LIST_INT, ()),)

    @staticmethod
    def infer(x: Spec, axes: Shape) -> Spec:
        rank, extents = x.ndim + len(axes), iter(x.shape)
        new = normal_axes(axes, rank)
        return x.reshaped([1 if axis in new else next(extents) for axis in range(rank)])


class ExpandDims(Operator):
    """`x` with a new axis of extent 1."""

    T = t.REAL | {t.BOOL, t.STRING}
    inputs = (Input("x", T), Input("axis", t.INDEX, static=True))
    outputs = (Output("y", T),)
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec, axis: Axes) -> Spec:
        return Unsqueeze.infer(x, (one_number("axis", axis),))


class ReverseV2(Operator):
    """`x` reversed along each of the axes `axis`."""

    T = t.SIGNED | t.ANY_FLOAT | {t.BOOL, t.C128, t.C64, t.STRING, t.U16, t.U8}
    inputs = (Input("x", T), Input("axis", t.INDEX, static=True))
    outputs = (Output("y", T),)
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec, axis: Axes) -> Spec:
        normal_axes(axis, x.ndim)
        return x


class Tile(Operator):
    """`x` repeated `multiples` times along each axis. The shorter of the two gains leading 1s."""

    T = t.REAL | t.QUANTIZED | {t.BOOL, t.C128, t.C64}
    inputs = (Input("x", T), Input("multiples", t.INDEX, static=True))
    outputs = (Output("y", T),)

    @staticmethod
    def infer(x: Spec, multiples: Axes) -> Spec:
        if any(count < 0 for count in as_tuple(multiples)):
            raise ValueError(f"needs 'multiples' of 0 or more, got {multiples}")
        return x.reshaped(list(map(prod, Tile.pairs(x.shape, multiples))))

    @staticmethod
    def pairs(shape: Shape, multiples: Axes) -> list[tuple[int, int]]:
        """The count and the extent of each axis."""
        counts = as_tuple(multiples)
        spare = len(counts) - len(shape)
        return list(zip((1,) * -spare + counts, (1,) * spare + shape))


class Pack(Operator):
    """`N` tensors of one shape, stacked along a new `axis`."""

    T = t.BASIC | {t.BOOL, t.STRING}
    inputs = (DynamicInput("x", T),)
    outputs = (Output("y", T),)
    attrs = (Attr("axis", Kind.INT, 0), Attr("N", Kind.INT, 1))
    agree = ("x",)

    @staticmethod
    def infer(x: Sequence[Spec], axis: int, N: int) -> Spec:
        check_count(x, N)
        for part in x:
            check_shape("x", part.shape, x[0].shape)
        at = normal_axis(axis, x[0].ndim + 1)
        return x[0].reshaped((*x[0].shape[:at], N, *x[0].shape[at:]))


class Unpack(Operator):
    """The `num` items of `x` along `axis`."""

    inputs = (Input("x", t.BASIC),)
    outputs = (DynamicOutput("y", t.BASIC),)
    attrs = (Attr("num", Kind.INT), Attr("axis", Kind.INT, 0))
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec, num: int, axis: int) -> list[Spec]:
        if not require_equal(x.shape[normal_axis(axis, x.ndim)], num) or num < 1:
            raise ValueError(
                f"needs num = {num} items, at least one, along axis {axis} of shape {x.shape}"
            )
        return [x.reshaped(reduced(x.shape, axis, keep_dims=False))] * num


class SplitV(Operator):
    """Parts of the extents `size_splits` along `split_dim`. One may be -1, for the rest."""

    T = t.REAL | t.QUANTIZED | {t.BOOL, t.C128, t.C64, t.STRING}
    inputs = (
        Input("x", T),
        Input("size_splits", t.INDEX, static=True),
        Input("split_dim", t.INDEX, static=True),
    )
    outputs = (DynamicOutput("y", T),)
    attrs = (Attr("num_split", Kind.INT),)

    @staticmethod
    def infer(x: Spec, size_splits: Axes, split_dim: Axes, num_split: int) -> list[Spec]:
        axis, sizes = normal_axis(split_dim, x.ndim), as_tuple(size_splits)
        if sizes.count(-1) == 1:
            sizes = with_extent(sizes, sizes.index(-1), x.shape[axis] - sum(sizes) - 1)
        is_valid = len(sizes) == num_split > 0 and all(size >= 0 for size in sizes)
        if not is_valid or not require_equal(x.shape[axis], sum(sizes)):
            raise ValueError(
                f"cannot cut axis {axis} of shape {x.shape} into {num_split} parts of extents {size_splits}"
            )
        return [x.reshaped(with_extent(x.shape, axis, size)) for size in sizes]


class DepthToSpace(Operator):
    """Channels become squares of `block_size` pixels a side.

    In `mode` "DCR" the result's channel varies fastest among those of `x`, and in "CRD" slowest.
    """

    inputs = (Input("x", t.BASIC),)
    outputs = (Output("y", t.BASIC),)
    attrs = (
        Attr("block_size", Kind.INT),
        Attr("mode", Kind.STRING, "DCR"),
        Attr("data_format", Kind.STRING, "NHWC"),
    )
    also = t.ORDINARY

    @staticmethod
    def infer(node: Node, x: Spec, block_size: int, mode: str) -> Spec:
        check_choice("mode", mode, ("DCR", "CRD"))
        layout = layout_of(node, "x", x.shape)
        batch, height, width, channels = relaid(x.shape, layout, "NHWC")
        if block_size < 1 or channels % block_size**2:
            raise ValueError(f"cannot make squares of side {block_size} from {channels} channels")
        shape = batch, height * block_size, width * block_size, channels // block_size**2
        return x.reshaped(relaid(shape, "NHWC", layout))


class SpaceToDepth(Operator):
    """The inverse of DepthToSpace in mode "DCR"."""

    inputs = (Input("x", t.BASIC),)
    outputs = (Output("y", t.BASIC),)
    attrs = (Attr("block_size", Kind.INT), Attr("data_format", Kind.STRING, "NHWC"))
    also = t.ORDINARY

    @staticmethod
    def infer(node: Node, x: Spec, block_size: int) -> Spec:
        layout = layout_of(node, "x", x.shape)
        batch, height, width, channels = relaid(x.shape, layout, "NHWC")
        if block_size < 1 or height % block_size or width % block_size:
            raise ValueError(
                f"cannot cut {height}x{width} pixels into squares of side {block_size}"
            )
        shape = batch, height // block_size, width // block_size, channels * block_size**2
        return x.reshaped(relaid(shape, "NHWC", layout))


class TransData(Operator):
    """`src` in another format of the same axes, such as from "NCHW" to "NHWC".

    The blocked formats, which subformats and `groups` describe, are refused.
    """

    inputs = (Input("src", t.BASIC),)
    outputs = (Output("dst", t.BASIC),)
    attrs = (
        Attr("src_format", Kind.STRING),
        Attr("dst_format", Kind.STRING),
        Attr("src_subformat", Kind.INT, 0),
        Attr("dst_subformat", Kind.INT, 0),
        Attr("groups", Kind.INT, 1),
    )

    @staticmethod
    def infer(
        src: Spec,
        src_format: str,
        dst_format: str,
        src_subformat: int,
        dst_subformat: int,
        groups: int,
    ) -> Spec:
        if (src_subformat, dst_subformat, groups) != (0, 0, 1):
            raise ValueError(
                "takes subformats and 'groups' only with blocked formats, which are refused"
            )
        if src_format == dst_format == "ND":
            return src
        volumes = ("NCDHW", "NDHWC", "DHWCN", "DHWNC")
        formats = volumes if src.ndim == 5 else ("NCHW", "NHWC", "HWCN", "CHWN")
        check_choice("src_format", src_format, formats)
        check_choice("dst_format", dst_format, formats)
        return src.reshaped(relaid(src.shape, src_format, dst_format))
