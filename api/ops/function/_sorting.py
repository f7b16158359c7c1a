"""Sorting, searching, and the functions whose results have a shape that depends on the data."""

from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Array
from msir.dialects.ge.shapes import broadcast
from msir.dialects.symbolic import same_shape
from msir.ops.function._indexing import gather_elements, narrow
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.arithmetic import maximum
from msir.runtime.functions.creation import iota, zeros
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.tensor import Tensor, is_constant
from msir.runtime.tensor.dispatch import apply, apply_all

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
    values, positions = apply_all(
        ge.TopKV2, input, int(k), sorted=sorted, dim=-1 if dim is None else dim, largest=largest
    )
    return values, positions


def top_k(input_x: Tensor, k: Any, sorted: bool = True) -> tuple[Tensor, Tensor]:
    return topk(input_x, k, sorted=sorted)


def median(input: Tensor, axis: int = -1, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The lower of two middle values, or else the first NaN, and its position."""
    if not input.ndim:
        return input.copy(), zeros((), t.I64)
    middle = narrow(argsort(input, axis), axis, (input.shape[axis] - 1) // 2, 1)
    missing = input != input
    positions = f.where(missing.any(axis, True), missing.argmax(axis, True), middle)
    values = gather_elements(input, axis, positions)
    return (values, positions) if keepdims else (values.squeeze(axis), positions.squeeze(axis))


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
    found = zeros(wanted.shape, t.I64)
    for bit in reversed(range(extent.bit_length())):
        further = found + 2**bit
        last = f.minimum(further, extent) - 1
        entry = table[last] if table.ndim == 1 else gather_elements(table, -1, last)
        beyond = entry > wanted if right or side == "right" else entry >= wanted
        found = f.where(beyond | (further > extent), found, further)
    return found.astype(t.I32 if out_int32 else t.I64)


def bucketize(input: Tensor, boundaries: Any, *, right: bool = False) -> Tensor:
    return searchsorted(as_tensor(boundaries), input, out_int32=True, right=right)


def known(x: Tensor, name: str) -> Array:
    """The data of `x`, on which the shape of the result of `name` depends."""
    if not is_constant(x):
        raise refusal(
            TypeError(
                f"the shape of what {name} gives depends on its data, so it cannot be compiled"
            ),
            "use ops.where to keep the shape, or call it in eager mode",
        )
    return x._array()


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


def unique(input: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct values in order of first appearance, and each element's position among them."""
    flat = input.flatten()
    order, places = apply(ge.SortOrder, flat), iota(flat.size)
    ordered = flat[order]
    # The sort is stable, so each run of equal values starts with the first to appear.
    starts = (places == 0) | (ordered != ordered[maximum(places - 1, 0)])
    ranks = apply(ge.SortOrder, order)
    firsts = order[starts][starts.cumsum() - 1][ranks]
    is_first = firsts == places
    positions = (is_first.cumsum() - 1)[firsts].reshape(input.shape)
    return flat[is_first], positions.astype(t.I64 if input.dtype is t.I64 else t.I32)
