"""Sorting operators, which all decompose into SortOrder."""

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, Spec
from msir.dialects.ge.shapes import normal_axis
from msir.runtime.operators.gathering import flat_positions, gather_flat
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.rules import composite, core_when, gradient, kernel


@core_when(ge.SortOrder)
def has_wide_keys(x: Spec) -> bool:
    return x.dtype in (t.I64, t.F64)


@kernel(ge.SortOrder)
def sort_order(x: Array) -> Array:
    return np.argsort(x, kind="stable").astype(np.int64, copy=False)


@composite(ge.SortOrder)
def sort_order_of_wide_keys(x: Tensor) -> Tensor:
    keys = x ^ (1 << 63) if x.dtype is t.U64 else x
    return apply(ge.SortOrder, keys.astype(t.F64 if x.dtype.is_float else t.I64))


@gradient(ge.SortOrder)
def no_gradient() -> None:
    return None


def _first_in_order(x: Tensor, axis: int, descending: bool, count: int) -> list[Tensor]:
    keys = x.swapaxes(axis, -1)
    if descending:
        # Reversing both the keys and the resulting order keeps the sort stable.
        order = x.shape[axis] - 1 - apply(ge.SortOrder, keys[..., ::-1])[..., ::-1]
    else:
        order = apply(ge.SortOrder, keys)
    positions = order[..., :count].swapaxes(axis, -1)
    return [gather_flat(x, flat_positions(x.shape, axis, positions)), positions.astype(t.I32)]


@composite(ge.Sort)
def sort(x: Tensor, axis: int, descending: bool) -> list[Tensor]:
    return _first_in_order(x, normal_axis(axis, x.ndim), descending, x.shape[axis])


@composite(ge.TopKV2)
def top_k(x: Tensor, dim: int, largest: bool, result: Spec) -> list[Tensor]:
    return _first_in_order(x, normal_axis(dim, x.ndim), largest, result.shape[dim])
