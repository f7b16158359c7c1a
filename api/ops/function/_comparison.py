"""Comparisons, logic, and choosing by their results."""

from math import inf
from typing import Any

from msir.dialects import dtypes as t
from msir.runtime.functions.arithmetic import (
    equal,
    greater,
    greater_equal,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    not_equal,
    where,
)
from msir.runtime.functions.promotion import as_tensor, promote, to_float
from msir.runtime.tensor import Tensor

__all__ = [
    "approximate_equal", "eq", "equal", "ge", "greater", "greater_equal", "gt", "isclose",
    "isfinite", "isinf", "isnan", "isneginf", "isposinf", "le", "less", "less_equal", "logical_and",
    "logical_not", "logical_or", "logical_xor", "lt", "masked_fill", "ne", "not_equal", "select",
    "tensor_ge", "tensor_gt", "tensor_le", "tensor_lt", "where",
]  # fmt: skip

eq, ne = equal, not_equal
gt = tensor_gt = greater
ge = tensor_ge = greater_equal
lt = tensor_lt = less
le = tensor_le = less_equal
select = where


def logical_xor(input: Any, other: Any) -> Tensor:
    return as_tensor(input, t.BOOL) != as_tensor(other, t.BOOL)


def isnan(input: Tensor) -> Tensor:
    return input != input


def isposinf(input: Tensor) -> Tensor:
    return input == inf


def isneginf(input: Tensor) -> Tensor:
    return input == -inf


def isinf(input: Tensor) -> Tensor:
    return abs(to_float(input)) == inf


def isfinite(input: Tensor) -> Tensor:
    return abs(to_float(input)) < inf


def isclose(
    input: Tensor, other: Tensor, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Tensor:
    a, b = (x if x.dtype.is_inexact else x.astype(t.F64) for x in promote(input, other))
    close = equal(a, b) | (isfinite(b) & less_equal(abs(a - b), atol + rtol * abs(b)))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def approximate_equal(x: Tensor, y: Tensor, tolerance: Any = 1e-5) -> Tensor:
    return less(abs(x - y), tolerance)


def masked_fill(input_x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return where(mask, as_tensor(value, input_x.dtype), input_x)
