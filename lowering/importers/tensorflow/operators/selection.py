"""Sorting, searching, and selecting elements by their values."""

from functools import partial

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.lowering.ge_passes.run_time_shapes import Sizes
from msir.lowering.importers.core.rules import constant
from msir.lowering.importers.tensorflow.rules import apply_sized, rule
from msir.runtime.functions.arithmetic import exp, maximum, minimum, where
from msir.runtime.functions.creation import full, iota
from msir.runtime.functions.dynamic import as_count, coordinates, unbounded_extent
from msir.runtime.functions.shape import pad, stack
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import Tensors, check, while_loop
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.extents import bind


@rule("TopKV2", reads=(1,))
def top_k(x: Tensor, k: Tensor, sorted: bool = True, index_type: DType = t.I32) -> list[Tensor]:
    values, places = apply_sized(ge.TopKV2, x, k, sorted=sorted)
    return [values, places.astype(index_type)]


@rule("InTopKV2")
def is_in_top_k(scores: Tensor, targets: Tensor, k: Tensor) -> Tensor:
    is_target = iota(scores.shape[1]) == targets.expand_dims(1)
    own = where(is_target, scores, 0).sum(1, keepdims=True)
    is_valid = is_target.any(1) & apply(ge.IsFinite, scores).all(1)
    return is_valid & ((scores > own).astype(k.dtype).sum(1) < k)


@rule("Where")
def true_places(condition: Tensor) -> Tensor:
    places = stack(coordinates(condition.astype(t.BOOL).reshape(condition.shape or (1,))), 1)
    return places if condition.ndim else places[:, :0]


@rule("DynamicPartition")
def partition(x: Tensor, ids: Tensor, num_partitions: int) -> list[Tensor]:
    message = f"needs partitions from 0 to {num_partitions - 1}, got {{0}}"
    check((ids >= 0) & (ids < num_partitions), IndexError, message, ids)
    rows, ids = x.reshape((ids.size, *x.shape[ids.ndim :])), ids.reshape((ids.size,))
    return [rows[coordinates(ids == at)[0]] for at in range(num_partitions)]


@rule("Unique", "UniqueWithCounts")
def unique(x: Tensor, out_idx: DType = t.I32) -> list[Tensor]:
    """The values in the order of their first appearance, which one each element is, and their counts."""
    order, places = apply(ge.SortOrder, x), iota(x.size)
    ordered = x[order]
    # The sort is stable, so each run of equal values starts with the first to appear.
    is_start = (places == 0) | (ordered != ordered[maximum(places - 1, 0)])
    firsts = order[coordinates(is_start)[0]]
    by_appearance = apply(ge.SortOrder, firsts)
    runs = (is_start.astype(t.I64).cumsum(0) - 1)[apply(ge.SortOrder, order)]
    inverse = apply(ge.SortOrder, by_appearance)[runs]
    zeros, ones = full(firsts.shape, 0, out_idx), full(x.shape, 1, out_idx)
    counts = apply(ge.TensorScatterAdd, zeros, inverse.expand_dims(1), ones)
    return [x[firsts[by_appearance]], inverse.astype(out_idx), counts]


@rule("ListDiff")
def difference(x: Tensor, y: Tensor, out_idx: DType = t.I32) -> list[Tensor]:
    ordered, values = y[apply(ge.SortOrder, y)].expand_dims(0), x.expand_dims(0)
    is_absent = _search(False, ordered, values) == _search(True, ordered, values)
    (places,) = coordinates(is_absent[0])
    return [x[places], places.astype(out_idx)]


def _search(is_after: bool, rows: Tensor, values: Tensor, out_type: DType = t.I32) -> Tensor:
    """A binary search for where each value belongs in its row: before its equals, or after them."""
    length, padded = rows.shape[1], pad(rows, [(0, 0), (0, 1)])
    found = full(values.shape, 0, t.I64)
    for bit in reversed(range(length.bit_length() if type(length) is int else 31)):
        candidate = found + (1 << bit)
        last = apply(ge.GatherElements, padded, minimum(candidate - 1, length), dim=1)
        is_passed = last <= values if is_after else last < values
        found = where((candidate <= length) & is_passed, candidate, found)
    return found.astype(out_type)


rule("LowerBound")(partial(_search, False))
rule("UpperBound")(partial(_search, True))


@rule("Bucketize")
def bucketize(x: Tensor, boundaries: tuple[float, ...]) -> Tensor:
    dtype = t.F64 if x.dtype is t.F64 else t.F32
    values = x.astype(dtype).reshape((1, x.size))
    return _search(True, constant([boundaries], dtype), values).reshape(x.shape)


def _overlaps(box: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The intersection over the union, of the box at this position and each box."""
    areas = (high - low).prod(1)
    shared = maximum(minimum(high, high[box]) - maximum(low, low[box]), 0).prod(1)
    return where(shared > 0, shared / (areas + areas[box] - shared), 0)


@rule("NonMaxSuppressionV5", sizes=(2,))
def suppress_softly(
    boxes: Tensor,
    scores: Tensor,
    most: Sizes,
    overlap: Tensor,
    threshold: Tensor,
    sigma: Tensor,
    pad_to_max_output_size: bool = False,
) -> list[Tensor]:
    """Each iteration selects the best remaining box. It lowers the others' scores if `sigma` is set."""
    if boxes.ndim != 2 or boxes.shape[1] != 4 or scores.ndim != 1:
        raise ValueError(
            f"needs boxes (n, 4) and scores (n,), got {boxes.shape} and {scores.shape}"
        )
    boxes, scores = (apply(ge.StopGradient, x) for x in (boxes, scores))
    # A spare box that is never selected keeps the reductions from being empty.
    boxes, scores = pad(boxes, [(0, 1), (0, 0)]), pad(scores, [(0, 1)], -np.inf)
    low, high = minimum(boxes[:, :2], boxes[:, 2:]), maximum(boxes[:, :2], boxes[:, 2:])
    places, is_soft = iota(scores.size), sigma > 0

    def select(state: Tensors) -> Tensors:
        count, remaining, picks, values = state
        best = apply(ge.ArgMaxV2, remaining, 0)
        shared = _overlaps(best, low, high)
        lowered = remaining * exp(where(is_soft, -0.5 / sigma, 0) * shared * shared)
        is_kept = (is_soft | (shared <= overlap)) & (places != best) & (lowered > threshold)
        picks = where(places == count, best, picks)
        values = where(places == count, remaining[best], values)
        return [count + 1, where(is_kept, lowered, -np.inf), picks, values]

    def goes_on(state: Tensors) -> Tensor:
        return (state[0] < as_count(most[0])) & (state[1] > -np.inf).any()

    candidates = where(scores > threshold, scores, -np.inf)
    blanks = full(scores.shape, 0, t.I64), full(scores.shape, 0, scores.dtype)
    count, _, *selected = while_loop(goes_on, select, [as_count(0), candidates, *blanks])
    if pad_to_max_output_size:
        rows = minimum(iota(unbounded_extent(most[0])), scores.size - 1)
    else:
        rows = iota(bind(count, scores.size))
    return [selected[0][rows].astype(t.I32), selected[1][rows], count.astype(t.I32)]


@rule("NonMaxSuppressionV2", "NonMaxSuppressionV3", "NonMaxSuppressionV4", sizes=(2,))
def suppress(
    boxes: Tensor,
    scores: Tensor,
    most: Sizes,
    overlap: Tensor,
    threshold: Tensor | None = None,
    pad_to_max_output_size: bool = False,
) -> list[Tensor]:
    least = constant(-np.inf, scores.dtype) if threshold is None else threshold
    sigma = constant(0, scores.dtype)
    return suppress_softly(boxes, scores, most, overlap, least, sigma, pad_to_max_output_size)[::2]
