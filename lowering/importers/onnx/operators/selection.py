"""Operators that select elements by their values, so that the number of results depends on data."""

from math import prod

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.lowering.importers.core.rules import axis_of, chosen, constant
from msir.lowering.importers.onnx.rules import rule
from msir.runtime.functions.arithmetic import maximum, minimum, where
from msir.runtime.functions.creation import full, iota
from msir.runtime.functions.dynamic import as_count, coordinates
from msir.runtime.functions.shape import concat, stack
from msir.runtime.operators.axes import gather_along, other_axes
from msir.runtime.tensor import Tensor, is_constant
from msir.runtime.tensor.control import Tensors, while_loop
from msir.runtime.tensor.dispatch import apply


@rule("NonZero")
def nonzero(x: Tensor) -> Tensor:
    if is_constant(x):
        return constant(np.argwhere(x._array()).T, t.I64)
    return apply(ge.NonZero, x, transpose=True)


@rule("Compress")
def compress(x: Tensor, condition: Tensor, axis: int | None = None) -> Tensor:
    if condition.ndim != 1:
        raise ValueError(f"needs a vector as its condition, got shape {condition.shape}")
    x, axis = (x.reshape((x.size,)), 0) if axis is None else (x, axis_of(axis, x.ndim))
    (places,) = coordinates(condition & (iota(condition.size) < x.shape[axis]))
    return gather_along(x, axis, places)


def _lexicographic_order(rows: Tensor) -> Tensor:
    """Stable sorts by one column after another, from the last."""
    count, width = rows.shape
    keys = rows.astype(t.I32) if rows.dtype is t.BOOL else rows

    def sort_by(state: Tensors) -> Tensors:
        column, order = state
        within = apply(ge.SortOrder, apply(ge.GatherV2, keys, column, 1)[order])
        return [column - 1, order[within]]

    return while_loop(lambda state: state[0] >= 0, sort_by, [as_count(width - 1), iota(count)])[1]


@rule("Unique")
def unique(x: Tensor, axis: int | None = None, sorted: int = 1) -> list[Tensor]:
    """The distinct items, where each first appears, which one each item is, and their counts."""
    x, axis = (x.reshape((x.size,)), 0) if axis is None else (x, axis_of(axis, x.ndim))
    count, others = x.shape[axis], other_axes(x.ndim, axis)
    rows = x.transpose((axis, *others)).reshape((count, prod(x.shape[at] for at in others)))
    order, places = _lexicographic_order(apply(ge.StopGradient, rows)), iota(count)
    ordered = rows[order]
    # The sort is stable, so each run of equal items starts with the first to appear.
    is_start = (places == 0) | (ordered != ordered[maximum(places - 1, 0)]).any(1)
    firsts = order[coordinates(is_start)[0]]
    inverse = (is_start.astype(t.I64).cumsum(0) - 1)[apply(ge.SortOrder, order)]
    if not sorted:
        by_appearance = apply(ge.SortOrder, firsts)
        firsts, inverse = firsts[by_appearance], apply(ge.SortOrder, by_appearance)[inverse]
    zeros, ones = full(firsts.shape, 0, t.I64), full((count,), 1, t.I64)
    counts = apply(ge.TensorScatterAdd, zeros, inverse.expand_dims(1), ones)
    return [gather_along(x, axis, firsts), firsts, inverse, counts]


def _overlaps(a: Tensor, b: Tensor) -> Tensor:
    """The intersection over the union, of boxes that give their low corner and then their high."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        return maximum(high[..., 0] - low[..., 0], 0) * maximum(high[..., 1] - low[..., 1], 0)

    shared = area(maximum(a[..., :2], b[..., :2]), minimum(a[..., 2:], b[..., 2:]))
    union = area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared
    return where(shared > 0, shared / union, 0)


@rule("NonMaxSuppression")
def suppress(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    center_point_box: int = 0,
) -> Tensor:
    """Each iteration selects the best remaining box of every image and class."""
    if boxes.ndim != 3 or scores.ndim != 3 or boxes.shape[2] != 4:
        raise ValueError(
            f"needs boxes (b, n, 4) and scores (b, c, n), got {boxes.shape} and {scores.shape}"
        )
    boxes, scores = (apply(ge.StopGradient, x) for x in (boxes, scores))
    a, b = boxes[..., :2], boxes[..., 2:]
    is_centred = chosen("center_point_box", center_point_box, {0: False, 1: True})
    corners = concat([a - b / 2, a + b / 2] if is_centred else [minimum(a, b), maximum(a, b)], 2)
    limit, overlap = (0 if x is None else x.reshape(()) for x in (most, iou_threshold))
    images, classes, count = scores.shape

    def select(state: Tensors) -> Tensors:
        iteration, remains, picks = state
        top = where(remains, scores, -np.inf).max(2, True)
        best = apply(ge.ArgMaxV2, (remains & (scores == top)).astype(t.I32), 2)
        picked = corners[iota(images).expand_dims(1), best].expand_dims(2)
        is_suppressed = _overlaps(picked, corners.expand_dims(1)) > overlap
        row = where(remains.any(2), best, -1).expand_dims(0)
        picks = apply(ge.TensorScatterUpdate, picks, iteration.reshape((1, 1)), row)
        return [iteration + 1, remains & ~is_suppressed & (iota(count) != best[..., None]), picks]

    remains = scores == scores if score_threshold is None else scores > score_threshold.reshape(())
    initial = [as_count(0), remains, full((count, images, classes), -1, t.I64)]
    *_, picks = while_loop(lambda state: (state[0] < limit) & state[1].any(), select, initial)
    picks = picks.transpose((1, 2, 0))
    image, kind, rank = coordinates(picks >= 0)
    return stack([image, kind, picks[image, kind, rank]], 1)
