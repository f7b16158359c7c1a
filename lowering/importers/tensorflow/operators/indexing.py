"""Slices, gathers, scatters and segments."""

from functools import partial
from math import prod
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.lowering.ge_passes.run_time_shapes import Sizes
from msir.lowering.importers.core.rules import Ints, chosen, constant
from msir.lowering.importers.tensorflow.operators.shape import as_int
from msir.lowering.importers.tensorflow.rules import apply_sized, rule
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.creation import full
from msir.runtime.functions.dynamic import unbounded_extent
from msir.runtime.functions.promotion import largest_finite
from msir.runtime.functions.shape import concat, pad
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import check
from msir.runtime.tensor.dispatch import apply

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


@rule("StridedSlice", reads=(1, 2, 3), also=_MASKS)
def strided_slice(x: Tensor, begin: Tensor, end: Tensor, strides: Tensor, **masks: int) -> Tensor:
    return apply_sized(ge.StridedSlice, x, begin, end, strides, **masks)[0]


@rule("Slice", reads=(1, 2))
def slice_of(x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    return apply_sized(ge.Slice, x, begin, size)[0]


@rule("Gather", "GatherV2", known=(2,))
def gather(x: Tensor, indices: Tensor, axis: int | Ints = 0, batch_dims: int = 0) -> Tensor:
    return apply(ge.GatherV2, x, _as_index(indices), as_int(axis), batch_dims=batch_dims)


def _as_index(indices: Tensor) -> Tensor:
    return indices if indices.dtype in t.INDEX else indices.astype(t.I32)


def _check_policy(policy: str) -> None:
    """An index that is out of range is an error, as it is on TensorFlow's CPU device."""
    chosen("bad_indices_policy", policy, dict.fromkeys(("", "DEFAULT", "ERROR")))


@rule("GatherNd")
def gather_rows(x: Tensor, indices: Tensor, bad_indices_policy: str = "") -> Tensor:
    _check_policy(bad_indices_policy)
    return apply(ge.GatherNd, x, _as_index(indices))


def _scatter(
    operator: type[ge.Operator],
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    bad_indices_policy: str = "",
) -> Tensor:
    _check_policy(bad_indices_policy)
    return apply(operator, x, _as_index(indices), updates)


rule("TensorScatterUpdate")(partial(_scatter, ge.TensorScatterUpdate))
rule("TensorScatterAdd")(partial(_scatter, ge.TensorScatterAdd))
rule("TensorScatterMax")(partial(_scatter, ge.ScatterMaximum))
rule("TensorScatterMin")(partial(_scatter, ge.ScatterMinimum))


@rule("TensorScatterSub")
def subtract_at(
    x: Tensor, indices: Tensor, updates: Tensor, bad_indices_policy: str = ""
) -> Tensor:
    return _scatter(ge.TensorScatterAdd, x, indices, -updates, bad_indices_policy)


@rule("ScatterNd", sizes=(2,))
def scatter(indices: Tensor, updates: Tensor, shape: Sizes, bad_indices_policy: str = "") -> Tensor:
    operator = ge.ScatterMaximum if updates.dtype is t.BOOL else ge.TensorScatterAdd
    numbers = updates.astype(t.I32) if updates.dtype is t.BOOL else updates
    blank = full(shape, constant(0, numbers.dtype))
    return _scatter(operator, blank, indices, numbers, bad_indices_policy).astype(updates.dtype)


def _segments(operator: type[ge.Operator], x: Tensor, ids: Tensor, count: Sizes) -> Tensor:
    """An item with a negative id goes to a spare first row."""
    rows = unbounded_extent(count[0]) + 1
    largest = largest_finite(x.dtype) if x.dtype.is_float else x.dtype.limits[1]
    neutral: dict[Any, Any] = {
        ge.TensorScatterAdd: 0,
        ge.ScatterMinimum: largest,
        ge.ScatterMaximum: -largest if x.dtype.is_float else x.dtype.limits[0],
    }
    blank = full((rows, *x.shape[ids.ndim :]), constant(neutral[operator], x.dtype))
    return apply(operator, blank, (ids.astype(t.I64) + 1).clamp(0).expand_dims(-1), x)[1:]


_COMBINERS = {"Sum": ge.TensorScatterAdd, "Max": ge.ScatterMaximum, "Min": ge.ScatterMinimum}


def _count_of(ids: Tensor) -> Tensor:
    """One more than the largest of `ids`, or 0 if there are none."""
    return pad(ids.reshape((ids.size,)), [(1, 0)], -1).max() + 1


def _sorted_segments(kind: str, x: Tensor, ids: Tensor) -> Tensor:
    """A segment without items is 0."""
    is_sorted = pad(ids, [(1, 0)])[:-1] <= ids
    check(is_sorted, ValueError, "needs ids from 0 up that never fall, got {0}", ids)
    count = (unbounded_extent(_count_of(ids)),)
    ones = full((ids.size, *[1] * (x.ndim - 1)), constant(1, t.I32))
    sizes = _segments(ge.TensorScatterAdd, ones, ids, count)
    y = _segments(_COMBINERS.get(kind, ge.TensorScatterAdd), x, ids, count)
    if kind == "Mean":
        y = apply(ge.RealDiv, y, sizes.clamp(1).astype(x.dtype))
    return where(sizes > 0, y, constant(0, x.dtype))


for _kind, _operator in _COMBINERS.items():
    rule(f"UnsortedSegment{_kind}", sizes=(2,))(partial(_segments, _operator))
for _kind in (*_COMBINERS, "Mean"):
    rule(f"Segment{_kind}")(partial(_sorted_segments, _kind))


@rule("DynamicStitch", "ParallelDynamicStitch")
def stitch(*inputs: Tensor) -> Tensor:
    pairs = [*zip(inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :])]
    places = concat([ids.reshape((ids.size,)) for ids, _ in pairs], 0)
    rows = concat([x.reshape((ids.size, *x.shape[ids.ndim :])) for ids, x in pairs], 0)
    blank = full((unbounded_extent(_count_of(places)), *rows.shape[1:]), constant(0, rows.dtype))
    return apply(ge.TensorScatterUpdate, blank, places.expand_dims(1), rows)


@rule("Bincount", sizes=(1,))
def count_values(values: Tensor, size: Sizes, weights: Tensor) -> Tensor:
    """Empty `weights` stand for ones. A value of `size` or more is not counted."""
    check(values >= 0, ValueError, "needs values of 0 or more, got {0}", values)
    if prod(weights.shape) == 0:
        weights = full(values.shape, constant(1, weights.dtype))
    return _segments(ge.TensorScatterAdd, weights, where(values < size[0], values, -1), size)
