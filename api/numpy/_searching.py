"""Membership, positions and interpolation."""

from math import prod
from typing import Any

import numpy as np

from msir.dialects.symbolic import identical
from msir.numpy._arrays import operand
from msir.ops import function as ops
from msir.runtime.functions.creation import as_shape, iota
from msir.runtime.functions.promotion import promote, to_float
from msir.runtime.tensor import Tensor, control

__all__ = [
    "argwhere", "bincount", "in1d", "interp", "isin", "tril_indices", "triu_indices", "unique",
    "unravel_index",
]  # fmt: skip


def isin(element: Any, test_elements: Any, invert: bool = False) -> Tensor:
    x, members = promote(operand(element), operand(test_elements).flatten())
    table = ops.sort(members)[0]
    # NaN sorts last but compares with nothing, so the search sees an infinity in its place.
    searched = ops.where(table != table, float("inf"), table) if table.dtype.is_float else table
    places = ops.searchsorted(searched, x)
    is_member = (places < table.size) & (ops.pad(table, (0, 1))[places] == x)
    return ~is_member if invert else is_member


def in1d(ar1: Any, ar2: Any, invert: bool = False) -> Tensor:
    return isin(ar1, ar2, invert).flatten()


def argwhere(a: Any) -> Any:
    return ops.argwhere(operand(a))


def unique(x: Any, return_inverse: bool = False) -> Any:
    """The values keep the order of their first appearance."""
    values, places = ops.unique(operand(x).flatten())
    return (values, places) if return_inverse else values


def bincount(x: Any, weights: Any = None, minlength: int = 0, length: int | None = None) -> Tensor:
    counts = ops.bincount(
        operand(x), None if weights is None else operand(weights), max(minlength, length or 0)
    )
    return counts if length is None else counts[iota(length)]


def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Tensor, ...]:
    if order not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', got {order!r}")
    flat, shape = operand(indices), as_shape(shape)
    control.check(
        (flat >= 0) & (flat < prod(shape)), ValueError, "an index lies outside {0}", shape
    )
    steps = (prod(shape[at + 1 :] if order == "C" else shape[:at]) for at in range(len(shape)))
    return tuple(flat // step % extent for step, extent in zip(steps, shape))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    return tuple(map(operand, np.triu_indices(n, k, m)))


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    return tuple(map(operand, np.tril_indices(n, k, m)))


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Tensor:
    """The piecewise linear function through the points `xp`, which rise, and the values `fp`."""
    x, xp, fp = promote(*(to_float(operand(given)) for given in (x, xp, fp)))
    if xp.ndim != 1 or xp.shape != fp.shape or identical(xp.size, 0):
        raise ValueError(f"xp and fp must be vectors of one length, got {xp.shape} and {fp.shape}")
    after = ops.searchsorted(xp, x, right=True)
    low, high = ops.maximum(after - 1, 0), ops.minimum(after, xp.size - 1)
    is_between = low != high
    share = ops.where(is_between, x - xp[low], 0) / ops.where(is_between, xp[high] - xp[low], 1)
    y = ops.where(x != x, x, fp[low] + (fp[high] - fp[low]) * share)
    y = y if left is None else ops.where(x < xp[0], left, y)
    return y if right is None else ops.where(x > xp[-1], right, y)
