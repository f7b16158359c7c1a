"""Comparisons, selections, and logical and bitwise operators."""

import math
from collections.abc import Callable

import numpy as np

from msir.dialects import ge
from msir.dialects.dtypes import Array
from msir.runtime.functions import arithmetic as f
from msir.runtime.operators.axes import along
from msir.runtime.tensor import Tensor, wrap
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.rules import Specialising, composite, gradient, kernel


@kernel(ge.SelectV2)
@Specialising
def select() -> Callable[..., Array]:
    return np.where


@composite(ge.Greater)
def greater(x1: Tensor, x2: Tensor) -> Tensor:
    return apply(ge.Less, x2, x1)


@composite(ge.GreaterEqual)
def greater_equal(x1: Tensor, x2: Tensor) -> Tensor:
    return apply(ge.LessEqual, x2, x1)


@composite(ge.LogicalAnd)
def logical_and(x1: Tensor, x2: Tensor) -> Tensor:
    return x1 & x2


@composite(ge.LogicalOr)
def logical_or(x1: Tensor, x2: Tensor) -> Tensor:
    return x1 | x2


@composite(ge.LogicalNot)
def logical_not(x: Tensor) -> Tensor:
    return x ^ True


@gradient(ge.SelectV2)
def select_gradient(dy: Tensor, condition: Tensor) -> tuple[None, Tensor, Tensor]:
    return None, f.where(condition, dy, 0), f.where(condition, 0, dy)


@composite(ge.IsNan)
def is_nan(x: Tensor) -> Tensor:
    return x != x


@composite(ge.IsInf)
def is_inf(x: Tensor) -> Tensor:
    return abs(x) == math.inf


@composite(ge.IsFinite)
def is_finite(x: Tensor) -> Tensor:
    return abs(x) < math.inf


@composite(ge.Invert)
def invert(x: Tensor) -> Tensor:
    return x ^ wrap(np.asarray(~np.zeros((), x.dtype.numpy)))


@composite(ge.Select)
def select_rows(condition: Tensor, x1: Tensor, x2: Tensor) -> Tensor:
    return f.where(along(condition, 0, x1.ndim) if condition.ndim == 1 else condition, x1, x2)
