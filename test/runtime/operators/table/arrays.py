"""Operators that make, rearrange, gather and scatter elements."""

from functools import partial

import numpy as np
from operators.table.case import case, x

from msir.dialects import dtypes as t
from msir.dialects import ge

ints = np.int32


for shape in [(3, 5), (), (2, 0)]:
    case(ge.Shape, lambda a: np.array(a.shape), x(*shape), gives=t.I32)
    case(ge.Size, np.size, x(*shape), dtype=t.I64.code, gives=t.I64)
    case(ge.Fill, np.full, shape, x())
    case(ge.ExpandDims, np.expand_dims, x(*shape), -1)
    case(ge.Unsqueeze, partial(np.expand_dims, axis=(0, -1)), x(*shape), axes=(0, -1))
    case(ge.Squeeze, np.squeeze, x(1, *shape, 1))
    case(ge.Reshape, np.reshape, x(*shape), (1, *shape[::-1]))
    case(ge.Transpose, np.transpose, x(*shape), tuple(range(len(shape)))[::-1])
    case(ge.BroadcastTo, np.broadcast_to, x(*shape[:1], *[1] * len(shape[1:])), (2, *shape))
    case(ge.ReverseV2, np.flip, x(*shape), (-1,)[: len(shape)])
    case(ge.Tile, np.tile, x(*shape), (2, 1, 3))
    case(ge.Pack, partial(np.stack, axis=-1), [x(*shape)] * 3, axis=-1, N=3)
    case(ge.Unpack, lambda a: list(np.moveaxis(a, -1, 0)), x(*shape, 2), axis=-1, num=2)
    case(ge.Split, lambda axis, a: np.split(a, 2, axis), -1, x(*shape, 4), num_split=2)
    case(ge.SplitV, lambda a, *_: np.split(a, [1, 1]), x(3, *shape), (1, 0, -1), 0, num_split=3)
    case(ge.ConcatV2, np.concatenate, [x(*shape, 2), x(*shape, 0), x(*shape, 1)], -1, N=3)
    case(ge.Flatten, lambda a: a.reshape(1, a.size), x(*shape), axis=0)
    case(ge.NonZero, np.argwhere, x(*shape, low=0, high=1), gives=t.I64)
case(
    ge.NonZero,
    lambda a: np.argwhere(a).T,
    x(3, 2, low=0, high=1),
    transpose=True,
    dtype=t.I32,
    gives=t.I32,
)
case(
    ge.Reshape,
    lambda a, _: a.reshape(len(a), 3, -1, a.shape[2]),
    x(2, 6, 5),
    (3, -1),
    axis=1,
    num_axes=1,
)
case(ge.Transpose, np.transpose, x(2, 3, 5), (1, -1, 0))
case(ge.Flatten, lambda a: a.reshape(-1, a.shape[-1]), x(2, 3, 5), axis=-1)
case(ge.Squeeze, lambda a: a[..., 0], x(1, 3, 1), axis=(-1,))
case(ge.Tile, np.tile, x(2, 3), (0,))
case(ge.Iota, lambda: np.arange(5), count=5, gives=t.I64)
case(ge.Iota, lambda: np.arange(0), count=0, gives=t.I64)
for dtype in t.ANY_FLOAT | t.INDEX:
    for bounds in [(7, -2, -3), (2, 2, 1), (0.5, 2, 0.25)][: 3 if dtype.is_float else 2]:
        case(ge.Range, np.arange, *(np.array(bound, dtype.numpy) for bound in bounds), gives=dtype)
case(ge.Range, lambda *_: np.array([0, 0.1, 0.2]), *map(np.array, np.float32([0, 0.3, 0.1])))
case(
    ge.BroadcastGradientArgs,
    lambda *_: ([0, 1, 3], [1, 2]),
    ints([1, 3, 1]),
    ints([2, 1, 1, 5]),
    gives=t.I32,
)
case(ge.BroadcastGradientArgs, lambda *_: ([], []), np.int64([1, 3]), np.int64([1, 3]), gives=t.I64)
for operator, reference in {ge.Tril: np.tril, ge.Triu: np.triu}.items():
    for shape, diagonal in [((2, 3, 5), 1), ((4, 3), -1), ((0, 2), 0)]:
        case(operator, partial(reference, k=diagonal), x(*shape), diagonal=diagonal)


def one_hot(axis, classes, depth, on, off):
    return np.moveaxis(np.where(classes[..., None] == np.arange(depth), on, off), -1, axis)


for classes, depth, axis in [
    (ints([[0, 2], [-1, 3]]), 3, 1),
    (np.array(1), 2, -1),
    (np.uint8([1, 44]), 301, 0),
    (ints([]), 2, -1),
]:
    case(ge.OneHot, partial(one_hot, axis), classes, depth, x(), x(), axis=axis)


def depth_to_space(mode, deep):
    batch, height, width, channels = deep.shape
    wide = np.zeros((batch, 2 * height, 2 * width, channels // 4), deep.dtype)
    for i, j, c in np.ndindex(2, 2, channels // 4):
        source = (2 * i + j) * (channels // 4) + c if mode == "DCR" else 4 * c + 2 * i + j
        wide[:, i::2, j::2, c] = deep[..., source]
    return wide


def space_to_depth(wide):
    return np.concatenate([wide[:, i::2, j::2] for i, j in np.ndindex(2, 2)], -1)


def channels_first(function):
    """`function` of an NHWC first argument, for an NCHW one."""
    return lambda a, *rest: np.moveaxis(function(np.moveaxis(a, 1, -1), *rest), -1, 1)


case(ge.DepthToSpace, partial(depth_to_space, "DCR"), x(1, 1, 3, 8), block_size=2)
case(ge.DepthToSpace, partial(depth_to_space, "DCR"), x(0, 1, 1, 4), block_size=2)
case(
    ge.DepthToSpace,
    channels_first(partial(depth_to_space, "CRD")),
    x(1, 8, 3, 1),
    block_size=2,
    mode="CRD",
    data_format="NCHW",
)
case(ge.SpaceToDepth, space_to_depth, x(1, 2, 6, 3), block_size=2)
case(ge.SpaceToDepth, space_to_depth, x(0, 2, 2, 1), block_size=2)
case(
    ge.SpaceToDepth, channels_first(space_to_depth), x(1, 3, 4, 2), block_size=2, data_format="NCHW"
)
case(
    ge.TransData,
    lambda a: a.transpose(2, 3, 1, 0),
    x(2, 3, 1, 5),
    src_format="NCHW",
    dst_format="HWCN",
)
case(
    ge.TransData,
    lambda a: np.moveaxis(a, -1, 1),
    x(1, 2, 0, 1, 3),
    src_format="NDHWC",
    dst_format="NCDHW",
)
case(ge.TransData, np.copy, x(), src_format="ND", dst_format="ND")

case(ge.Pad, np.pad, x(2, 3), ((1, 0), (2, 3)))
case(ge.Pad, np.pad, x(0, 3), ((1, 1), (0, 0)))
case(ge.Pad, lambda a, _: np.pad(a[1:], (0, 2)), x(3), (-1, 2))
case(ge.Pad, lambda a, _: a, x(), ())
case(
    ge.PadV3,
    lambda a, _, fill: np.pad(a, ((1, 0), (2, 3)), constant_values=fill),
    x(2, 3),
    (1, 0, 2, 3),
    x(),
)
case(
    ge.PadV3,
    lambda a, _: np.pad(a, ((1, 0), (2, 2)), "reflect"),
    x(2, 3),
    (1, 2, 0, 2),
    mode="reflect",
    paddings_contiguous=False,
)
case(
    ge.PadV3,
    lambda a, _: np.pad(a, ((0, 3), (2, 0)), "edge")[:, :-1],
    x(1, 3),
    (0, 3, 2, -1),
    mode="edge",
)
case(ge.PadV3, lambda a, _: np.zeros((0, a.shape[1] + 2)), x(0, 3), (0, 0, 1, 1), mode="edge")


def at(key):
    return lambda a, *_: a[key]


def placed(target, key, value):
    target = np.array(target, value.dtype)
    target[key] = value
    return target


for shape, key, entries, masks in [
    ((5, 7), np.s_[1:9:2, -2:0:-3], ((1, -2), (9, 0), (2, -3)), {}),
    (
        (2, 3, 4),
        np.s_[None, ..., 1, ::-1],
        ((0, 0, 1, 0), (0, 0, 0, 0), (1, 1, 1, -1)),
        {
            "new_axis_mask": 1,
            "ellipsis_mask": 2,
            "shrink_axis_mask": 4,
            "begin_mask": 8,
            "end_mask": 8,
        },
    ),
    ((3,), np.s_[2:1], ((2,), (1,), (1,)), {}),
    ((3,), np.s_[-1], ((-1,), (0,), (1,)), {"shrink_axis_mask": 1}),
]:
    case(ge.StridedSlice, at(key), x(*shape), *entries, **masks)
    case(ge.StridedSliceV2, at(key), x(*shape), *entries[:2], None, entries[2], **masks)
    case(
        ge.StridedSliceGrad,
        lambda shape, *rest, key=key: placed(np.zeros(shape), key, rest[-1]),
        shape,
        *entries,
        x(*np.zeros(shape)[key].shape),
        **masks,
    )
case(ge.StridedSliceV2, at(np.s_[:2, :, 1:]), x(3, 2, 4), (1, 0), (2**40, 2), (-1, 0))
case(ge.Slice, at(np.s_[1:, 2:5]), x(3, 7), (1, 2), (-1, 3))
case(ge.Slice, at(np.s_[3:3]), x(3), (3,), (0,))
case(ge.Slice, at(()), x(), (), ())
case(
    ge.SliceUpdate,
    lambda a, b: placed(a, np.s_[1:, 4::-2], b),
    x(3, 5),
    x(2, 3),
    begin=(1, 4),
    strides=(1, -2),
)
case(ge.SliceUpdate, lambda a, b: a, x(3), x(0), begin=(0,), strides=(1,))


def windows(a):
    return np.lib.stride_tricks.sliding_window_view(a, 5, 1)[:, ::2, ::2]


def overlap_add(a):
    total = np.zeros((len(a), 8), a.dtype)
    for i, k in np.ndindex(2, 3):
        total[:, 2 * i + 2 * k] += a[:, i, k]
    return total


for batch in (2, 0):
    case(ge.Windows, windows, x(batch, 8), sizes=(3,), axes=(1,), strides=(2,), dilations=(2,))
    case(
        ge.OverlapAdd,
        overlap_add,
        x(batch, 2, 3),
        shape=(batch, 8),
        axes=(1,),
        strides=(2,),
        dilations=(2,),
    )


def scattered(combine, target, places, updates):
    """`places` gives the index into `target` for each index into `updates`."""
    target = np.array(target, updates.dtype)
    for source, place in places.items():
        target[place] = combine(target[place], updates[source])
    return target


def rows(indices):
    return {source: tuple(indices[source]) for source in np.ndindex(indices.shape[:-1])}


def elements(indices, axis):
    return {
        source: (*source[:axis], indices[source], *source[axis + 1 :])
        for source in np.ndindex(indices.shape)
    }


def replace(old, new):
    return new


for shape, indices in [
    ((3, 2, 2), ints([[[2, 1], [0, 0]], [[2, 1], [1, 0]]])),
    ((3,), np.int64([1])),
    ((3, 2), np.zeros((0, 1), ints)),
]:
    updates = x(*indices.shape[:-1], *shape[indices.shape[-1] :])
    case(ge.GatherNd, lambda a, i: a[tuple(np.moveaxis(i, -1, 0))], x(*shape), indices)
    case(
        ge.TensorScatterUpdate,
        lambda a, i, u: scattered(replace, a, rows(i), u),
        x(*shape),
        indices,
        updates,
    )
    case(
        ge.TensorScatterAdd,
        lambda a, i, u: scattered(np.add, a, rows(i), u),
        x(*shape),
        indices,
        updates,
    )
    for operator, combine in {ge.ScatterMaximum: np.maximum, ge.ScatterMinimum: np.minimum}.items():
        case(
            operator,
            lambda a, i, u, c=combine: scattered(c, a, rows(i), u),
            x(*shape),
            indices,
            updates,
        )
    case(
        ge.ScatterNd,
        lambda i, u, shape: scattered(np.add, np.zeros(shape), rows(i), u),
        indices,
        updates,
        shape,
    )
case(ge.GatherNd, lambda a, i: a[i[:, 0]], x(3, 2), ints([[-1], [0]]), negative_index_support=True)
case(ge.GatherV2, np.take, x(2, 3, 2), ints([[2, 0], [2, 1]]), 1)
case(ge.GatherV2, np.take, x(3), np.array(-1), -1, negative_index_support=True)
case(ge.GatherV2, np.take, x(2, 3), ints([]), 0)
case(
    ge.GatherV2,
    lambda a, i, _: np.stack([a[n][:, i[n]] for n in range(2)]),
    x(2, 2, 3, 2),
    ints([[2, 0, 1], [1, 1, 0]]),
    2,
    batch_dims=1,
)
INDEX = ints([[2, 0, -1, 2, 1], [1, 1, 0, -2, 1]])
case(ge.GatherElements, lambda a, i: np.take_along_axis(a[:2], i, 1), x(3, 3), INDEX, dim=-1)
case(
    ge.GatherElements,
    lambda a, i: np.take_along_axis(a[:, :5], i, 0),
    x(3, 6),
    INDEX.astype(np.int64),
)
case(ge.GatherElements, lambda a, i: a[i], x(3), ints([]))
for name, combine in {
    "none": replace,
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}.items():
    case(
        ge.ScatterElements,
        lambda a, i, u, c=combine: scattered(c, a, elements(i, 1), u),
        x(3, 4),
        INDEX,
        x(2, 5, low=-2, high=2),
        axis=1,
        reduction=name,
    )
case(ge.ScatterElements, lambda a, *_: a, x(3), ints([]), x(0), reduction="mul")


def segment_sum(a, ids, count):
    return np.array([a[ids == segment].sum(0, a.dtype) for segment in range(count)])


case(ge.UnsortedSegmentSum, segment_sum, x(2, 5, 3), INDEX, 4)
case(ge.UnsortedSegmentSum, segment_sum, x(), np.array(1), 2, check_ids=True)
case(ge.UnsortedSegmentSum, segment_sum, x(0, 3), ints([]), 2)
