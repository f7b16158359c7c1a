"""Sorting operators, which all decompose into TopKOrder."""

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, Spec
from msir.dialects.ge.shapes import normal_axis
from msir.runtime import support
from msir.runtime.operators.gathering import flat_positions, gather_flat
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.rules import composite, gradient, kernel


@kernel(ge.TopKOrder)
def top_k_order(x: Array, count: int, largest: bool) -> Array:
    return support.sort_order(x, count, largest)  # type: ignore[no-any-return]


@gradient(ge.TopKOrder)
def no_gradient() -> None:
    return None


@composite(ge.SortOrder)
def sort_order(x: Tensor) -> Tensor:
    return apply(ge.TopKOrder, x, count=x.shape[-1])


def _first_in_order(x: Tensor, axis: int, descending: bool, count: int) -> list[Tensor]:
    rows = x.swapaxes(axis, -1)
    order = apply(ge.TopKOrder, rows, count=count, largest=descending)
    values = gather_flat(rows, flat_positions(rows.shape, x.ndim - 1, order))
    return [result.swapaxes(axis, -1) for result in (values, order.astype(t.I32))]


@composite(ge.Sort)
def sort(x: Tensor, axis: int, descending: bool) -> list[Tensor]:
    return _first_in_order(x, normal_axis(axis, x.ndim), descending, x.shape[axis])


@composite(ge.TopKV2)
def top_k(x: Tensor, dim: int, largest: bool, result: Spec) -> list[Tensor]:
    return _first_in_order(x, normal_axis(dim, x.ndim), largest, result.shape[dim])
