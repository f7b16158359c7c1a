"""Sorting, searching, and the functions whose results have a shape that depends on the data."""

from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.ge.shapes import broadcast, normal_axis
from msir.dialects.symbolic import is_static, same_shape
from msir.ops.function._indexing import gather_elements, narrow
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions import dynamic
from msir.runtime.functions.arithmetic import maximum
from msir.runtime.functions.creation import iota, zeros
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.functions.scans import State
from msir.runtime.operators.gathering import gather_flat
from msir.runtime.tensor import Tensor, control
from msir.runtime.tensor.dispatch import apply, apply_all
from msir.runtime.tensor.fusion import fused

__all__ = [
    "argsort", "argwhere", "bucketize", "masked_select", "median", "nonzero", "searchsorted",
    "sort", "top_k", "topk", "unique",
]  # fmt: skip


def sort(input_x: Tensor, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    """The values and their int32 positions. Equal values keep their order."""
    values, positions = apply_all(ge.Sort, input_x, axis=axis, descending=descending, stable=True)
    return values, positions


def argsort(input: Tensor, axis: int = -1, descending: bool = False) -> Tensor:
    return sort(input, axis, descending)[1]


def topk(
    input: Tensor, k: Any, dim: int | None = None, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """The result is in order even where `sorted` would allow any."""
    axis = normal_axis(-1 if dim is None else dim, input.ndim)
    count = dynamic.bounded_extent(k, input.shape[axis], "k")
    values, positions = apply_all(
        ge.TopKV2, input, count, sorted=sorted, dim=-1 if dim is None else dim, largest=largest
    )
    return values, positions


def top_k(input_x: Tensor, k: Any, sorted: bool = True) -> tuple[Tensor, Tensor]:
    return topk(input_x, k, sorted=sorted)


def nth_position(x: Tensor, axis: int, rank: int) -> Tensor:
    """Where the element lies that a sort would put at `rank`. The axis stays, with an extent of 1."""
    order = apply(ge.TopKOrder, x.swapaxes(axis, -1), count=rank + 1)
    return narrow(order, -1, rank, 1).swapaxes(axis, -1)


@fused
def median(input: Tensor, axis: int = -1, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The lower of two middle values, or else the first NaN, and its position."""
    if not input.ndim:
        return input.copy(), zeros((), t.I64)
    middle = nth_position(input, axis, (input.shape[axis] - 1) // 2)
    missing = input != input
    positions = f.where(missing.any(axis, True), missing.argmax(axis, True), middle)
    values = gather_elements(input, axis, positions)
    return (values, positions) if keepdims else (values.squeeze(axis), positions.squeeze(axis))


@fused
def searchsorted(
    sorted_sequence: Tensor,
    values: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go along the last axis: before its equals, or after if `right`."""
    if side not in (None, "left", "right") or (right and side == "left"):
        raise ValueError(
            f"side must be 'left' or 'right' and agree with right={right}, got {side!r}"
        )
    table = sorted_sequence if sorter is None else gather_elements(sorted_sequence, -1, sorter)
    wanted, extent = as_tensor(values), table.shape[-1]
    if table.ndim > 1 and table.shape[:-1] != wanted.shape[:-1]:
        raise ValueError(f"values of shape {wanted.shape} do not fit rows of shape {table.shape}")

    def bisect(state: State) -> State:
        """The answer lies from `found` to `found + width`."""
        found, width = state
        further = found + (width + 1) // 2
        entry = table[further - 1] if table.ndim == 1 else gather_elements(table, -1, further - 1)
        beyond = entry > wanted if right or side == "right" else entry >= wanted
        return f.where(beyond, found, further), width // 2

    state: State = zeros(wanted.shape, t.I64), as_tensor(extent)
    if is_static((extent,)):
        for _ in range(extent.bit_length()):
            state = bisect(state)
    else:
        state = control.while_loop(lambda state: state[1] > 0, bisect, state)
    found = state[0]
    return found.astype(t.I32 if out_int32 else t.I64)


def bucketize(input: Tensor, boundaries: Any, *, right: bool = False) -> Tensor:
    return searchsorted(as_tensor(boundaries), input, out_int32=True, right=right)


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    rows = apply(ge.NonZero, input if input.dtype is t.BOOL else input != 0)
    return tuple(rows[:, axis] for axis in range(input.ndim)) if as_tuple else rows


def argwhere(input: Tensor) -> Any:
    return nonzero(input)


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    if mask.dtype is not t.BOOL:
        raise TypeError(f"masked_select needs a Bool mask, got {mask.dtype}")
    shape = broadcast(input.shape, mask.shape)
    chosen = mask if same_shape(mask.shape, shape) else mask.broadcast_to(shape)
    return input.broadcast_to(shape)[chosen].flatten()


def run_starts(rows: Tensor) -> Tensor:
    """Which slices along the first axis differ from the one before."""
    places = iota(rows.shape[0])
    differs = rows != rows[maximum(places - 1, 0)]
    return (places == 0) | (differs.any(tuple(range(1, rows.ndim))) if rows.ndim > 1 else differs)


def unique(input: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct values in order of first appearance, and each element's position among them."""
    flat = input.flatten()
    order, places = apply(ge.SortOrder, flat), iota(flat.size)
    # The sort is stable, so each run of equal values starts with the first to appear.
    starts = apply(ge.RunningMax, f.where(run_starts(gather_flat(flat, order)), places, 0), 0)
    firsts = apply(ge.TensorScatterUpdate, places, order[:, None], gather_flat(order, starts))
    is_first = firsts == places
    positions = gather_flat(is_first.cumsum() - 1, firsts).reshape(input.shape)
    return flat[is_first], positions.astype(t.I64 if input.dtype is t.I64 else t.I32)
