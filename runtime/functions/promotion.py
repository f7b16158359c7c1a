"""Bringing operands to one dtype by MindSpore's rules, in which any float beats any integer."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.runtime import number
from msir.runtime.functions import creation
from msir.runtime.tensor import Tensor, dispatch

WEAK_DTYPES: dict[type, DType] = {bool: t.BOOL, int: t.I64, float: t.F32, complex: t.C64}
SIGNIFICAND_BITS = {t.BF16: 8, t.F16: 11, t.F32: 24, t.F64: 53}
_RANKS = {"bool": 0, "signed": 1, "unsigned": 1, "float": 2, "complex": 3}


def as_dtype(dtype: Any) -> DType:
    """A dtype from ours, a Python type, a NumPy type or a name."""
    if isinstance(dtype, DType):
        return dtype
    if dtype is None:
        raise TypeError("expected a dtype, got None")
    return WEAK_DTYPES.get(dtype) or t.from_numpy(
        np.dtype(dtype.lower() if isinstance(dtype, str) else dtype)
    )


def cast(x: Tensor, dtype: DType) -> Tensor:
    """`x` itself, if it has the dtype already."""
    return x if x.dtype is dtype else dispatch.apply(ge.Cast, x, dst_type=dtype.code)


def to_float(x: Tensor) -> Tensor:
    return x if x.dtype.is_inexact else cast(x, t.F32)


def widened(x: Tensor) -> Tensor:
    """Half precision is too coarse to compute a formula in."""
    return cast(x, t.F32) if x.dtype in t.HALF else x


def largest_finite(dtype: DType) -> float:
    return float(np.nextafter(*np.array([np.inf, 0], dtype.numpy)))


def is_operand(value: Any) -> bool:
    return isinstance(
        value,
        Tensor | int | float | complex | number.Number | tuple | list | np.ndarray | np.generic,
    )


def weak_dtype(value: Any) -> DType | None:
    """The dtype that a number has on its own; None for anything else."""
    if isinstance(value, number.Number):
        return WEAK_DTYPES[number.kind_of(value)]
    value = value.item() if isinstance(value, np.generic) else value
    return next((dtype for kind, dtype in WEAK_DTYPES.items() if isinstance(value, kind)), None)


def common_dtype(a: DType, b: DType) -> DType:
    if a is b:
        return a
    low, high = sorted((a, b), key=lambda dtype: (_RANKS[dtype.kind], dtype.bits))
    if low is not t.BOOL and {a, b} & {t.U16, t.U32, t.U64}:
        raise TypeError(f"{a} and {b} have no common dtype; convert one of them with astype()")
    special: dict[frozenset[DType], DType] = {
        frozenset({t.U8, t.I8}): t.I16,
        t.HALF: t.F32,
        frozenset({t.F64, t.C64}): t.C128,
    }
    return special.get(frozenset({a, b}), high)


def promote(*operands: Any) -> Sequence[Tensor]:
    """Numbers yield to a Tensor of their kind or a higher one, and sequences to any Tensor."""
    values = [
        creation.as_tensor(value) if isinstance(value, np.ndarray) else value for value in operands
    ]
    strong = [value.dtype for value in values if isinstance(value, Tensor)]
    weak = [dtype for value in values if (dtype := weak_dtype(value))]
    if not strong:
        strong = [creation.as_tensor(value).dtype for value in values if not weak_dtype(value)]
    dtype = reduce(common_dtype, strong or weak)
    for other in weak:
        if _RANKS[other.kind] > _RANKS[dtype.kind]:
            dtype = t.C128 if dtype is t.F64 else other
    return [creation.as_tensor(value, dtype) for value in values]
