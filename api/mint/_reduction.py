"""Reductions, scans and sorting. Every position is int64, and variances are unbiased."""

from typing import Any

from msir import ops
from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType
from msir.ops import (
    argmax,
    cumprod,
    histc,
    logsumexp,
    searchsorted,
    sum,
    unique_consecutive,
)
from msir.ops.function._counting import totals
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.functions.reduction import total_dtype
from msir.runtime.tensor import Axis, Tensor

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "argsort", "bincount", "count_nonzero",
    "cummax", "cummin", "cumprod", "cumsum", "diff", "histc", "kthvalue", "logsumexp", "max",
    "mean", "median", "min", "nansum", "prod", "searchsorted", "softmax", "sort", "std", "std_mean",
    "sum", "topk", "unique", "unique_consecutive", "var", "var_mean",
]  # fmt: skip

Pair = tuple[Tensor, Tensor]


def _with_int64(pair: Pair) -> Pair:
    return pair[0], pair[1].astype(t.I64)


def all(input: Tensor, dim: Axis = None, keepdim: bool = False) -> Tensor:
    return ops.all(input, dim, keepdim)


def any(input: Tensor, dim: Axis = None, keepdim: bool = False) -> Tensor:
    return ops.any(input, dim, keepdim)


def amax(input: Tensor, dim: Axis = (), keepdim: bool = False) -> Tensor:
    return ops.amax(input, dim, keepdim)


def amin(input: Tensor, dim: Axis = (), keepdim: bool = False) -> Tensor:
    return ops.amin(input, dim, keepdim)


def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return ops.argmin(input, dim, keepdim).astype(t.I64)


def _other_operand(dim: Any, keepdim: bool, other: Tensor | None) -> Tensor | None:
    if other is None and isinstance(dim, Tensor):
        dim, other = None, dim
    if other is not None and (dim is not None or keepdim):
        raise TypeError("a maximum or a minimum takes either a second Tensor, or dim and keepdim")
    return other


def max(
    input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None
) -> Any:
    """The largest element; along `dim`, the values and their positions; of two Tensors, `maximum`."""
    if (other := _other_operand(dim, keepdim, other)) is not None:
        return ops.maximum(input, other)
    return ops.amax(input, None, keepdim) if dim is None else ops.max(input, dim, keepdim)


def min(
    input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None
) -> Any:
    """The least element; along `dim`, the values and their positions; of two Tensors, `minimum`."""
    if (other := _other_operand(dim, keepdim, other)) is not None:
        return ops.minimum(input, other)
    return ops.amin(input, None, keepdim) if dim is None else ops.min(input, dim, keepdim)


def mean(
    input: Tensor, dim: Axis = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    return ops.mean(as_tensor(input, dtype), dim, keepdim)


def prod(
    input: Tensor, dim: Axis = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    return ops.prod(input, dim, keepdim, dtype)


def nansum(
    input: Tensor, dim: Axis = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    return ops.nansum(input, dim, keepdim, dtype=dtype or total_dtype(input))


def count_nonzero(input: Tensor, dim: Axis = None) -> Tensor:
    return ops.count_nonzero(input, dim, dtype=t.I64)


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """Unlike those of `ops.bincount`, counts are int64, and sums have the dtype of the weights."""
    (count,) = ops.bincount(input, weights, minlength).shape
    terms = ops.ones_like(input, dtype=t.I64) if weights is None else weights
    return totals(input.astype(t.I64), terms, count)


def var(input: Tensor, dim: Axis = None, *, correction: int = 1, keepdim: bool = False) -> Tensor:
    return ops.var(input, dim, correction, keepdim)


def std(input: Tensor, dim: Axis = None, *, correction: int = 1, keepdim: bool = False) -> Tensor:
    return ops.std(input, dim, correction, keepdim)


def var_mean(
    input: Tensor, dim: Axis = None, *, correction: int = 1, keepdim: bool = False
) -> Pair:
    return ops.var_mean(input, dim, correction, keepdim)


def std_mean(
    input: Tensor, dim: Axis = None, *, correction: int = 1, keepdim: bool = False
) -> Pair:
    return ops.std_mean(input, dim, correction, keepdim)


def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower median of all elements or, along `dim`, the values and their positions."""
    if dim is None:
        return ops.median(input.flatten())[0].reshape((1,) * input.ndim if keepdim else ())
    return _with_int64(ops.median(input, dim, keepdim))


def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Pair:
    return input.kthvalue(k, dim, keepdim)


def softmax(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    return ops.softmax(input, dim, dtype=dtype)


def cumsum(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """Integers and bools add up in int64."""
    return ops.cumsum(input, dim, dtype or total_dtype(input))


def cummax(input: Tensor, dim: int) -> Pair:
    return _with_int64(ops.cummax(input, dim))


def cummin(input: Tensor, dim: int) -> Pair:
    return _with_int64(ops.cummin(input, dim))


def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    return ops.diff(input, n, dim, prepend, append)


def sort(input: Tensor, *, dim: int = -1, descending: bool = False, stable: bool = False) -> Pair:
    """Equal values always keep their order."""
    return _with_int64(ops.sort(input, dim, descending))


def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    return ops.argsort(input, dim, descending).astype(t.I64)


def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Pair:
    return _with_int64(ops.topk(input, k, dim, largest, sorted))


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    return input.unique(sorted, return_inverse, return_counts, dim)
