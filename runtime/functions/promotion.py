"""Conversion to Tensors, and MindSpore's type promotion, in which any float outranks any integer."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from math import copysign
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, DType
from msir.dialects.numpy_dtypes import numpy_dtype
from msir.dialects.symbolic import Dim
from msir.runtime import compat, number, support
from msir.runtime.execution.copying import copied
from msir.runtime.functions.operand_casts import cast_stored
from msir.runtime.tensor import Tensor, dispatch, wrap
from msir.runtime.tensor.core import current_modes
from msir.runtime.tensor.kernels import quietly
from msir.runtime.tensor.storage import Storage

WEAK_DTYPES: dict[type, DType] = {bool: t.BOOL, int: t.I64, float: t.F32, complex: t.C64}
SIGNIFICAND_BITS = {t.BF16: 8, t.F16: 11, t.F32: 24, t.F64: 53}
_RANKS = {"bool": 0, "signed": 1, "unsigned": 1, "float": 2, "complex": 3}
OPERANDS = (Tensor, int, float, complex, number.Number, tuple, list, np.ndarray, np.generic)


def as_dtype(dtype: Any) -> DType:
    """A dtype from ours, a Python type, a NumPy type or a name."""
    if isinstance(dtype, DType):
        return dtype
    if dtype is None:
        raise TypeError("expected a dtype, got None")
    return WEAK_DTYPES.get(dtype) or t.from_numpy(
        numpy_dtype(dtype.lower() if isinstance(dtype, str) else dtype)
    )


def as_numpy_dtype(dtype: Any) -> DType:
    """As `as_dtype`, but Python's `float` and `complex` keep their double precision."""
    return as_dtype(np.dtype(dtype) if dtype is float or dtype is complex else dtype)


def cast(x: Tensor, dtype: DType) -> Tensor:
    """`x` itself, if it has the dtype already."""
    return x if x.dtype is dtype else dispatch.apply(ge.Cast, x, dst_type=dtype.code)


def to_float(x: Tensor) -> Tensor:
    return x if x.dtype.is_inexact else cast(x, t.F32)


def widened(x: Tensor) -> Tensor:
    """Upcast half precision to float32, because intermediate results need more digits."""
    return cast(x, t.F32) if x.dtype in t.HALF else x


def largest_finite(dtype: DType) -> float:
    return float(np.nextafter(*np.array([np.inf, 0], dtype.numpy)))


def is_operand(value: Any) -> bool:
    return isinstance(value, OPERANDS)


def weak_dtype(value: Any) -> DType | None:
    """The default dtype of a weakly typed number, or None for any other value."""
    if (kind := type(value)) in WEAK_DTYPES or isinstance(value, Tensor):
        return WEAK_DTYPES.get(kind)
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
    """Convert the operands to their common dtype.

    Python numbers are weakly typed: they take the dtype of a Tensor of their kind or a higher one.
    A sequence takes the dtype of any Tensor.
    """
    if (modes := current_modes()).started is not None:
        operands = (*cast_stored(operands, modes),)
    if len(operands) == 2:
        a, b = operands
        if isinstance(a, Tensor) and isinstance(b, Tensor) and a.dtype is b.dtype:
            return operands
    values = [as_tensor(value) if isinstance(value, np.ndarray) else value for value in operands]
    strong = [value.dtype for value in values if isinstance(value, Tensor)]
    weak = [dtype for value in values if (dtype := weak_dtype(value))]
    if not strong:
        strong = [as_tensor(value).dtype for value in values if not weak_dtype(value)]
    dtype = reduce(common_dtype, strong or weak)
    for other in weak:
        if _RANKS[other.kind] > _RANKS[dtype.kind]:
            dtype = t.C128 if dtype is t.F64 else other
    return [as_tensor(value, dtype) for value in values]


def weakened(a: Any, b: Any) -> tuple[Any, Any]:
    """Two operands, of which a Tensor of rank 0 may have taken the other's dtype."""
    if (
        isinstance(a, Tensor)
        and isinstance(b, Tensor)
        and a.dtype is not b.dtype
        and _RANKS[a.dtype.kind] == _RANKS[b.dtype.kind]
        and bool(a.ndim) != bool(b.ndim)
        and compat.holds(compat.Feature.WEAK_SCALARS)
    ):
        return (a, cast(b, a.dtype)) if a.ndim else (cast(a, b.dtype), b)
    return a, b


def as_tensor(data: Any, dtype: Any = None) -> Tensor:
    """`data` itself if it is a Tensor of the right dtype, and otherwise a new one."""
    dtype = None if dtype is None else as_dtype(dtype)
    if isinstance(data, Tensor):
        return data if dtype is None else cast(data, dtype)
    if dtype is not None and (type(data) is float or type(data) is int):
        return wrap(constant(data, dtype).array())
    if isinstance(data, number.Number | Dim):
        return number.as_scalar(data, dtype or weak_dtype(data))
    if isinstance(data, tuple | list) and _holds_tensors(data):
        items = [
            as_tensor(item, dtype) if dtype or isinstance(item, tuple | list) else item
            for item in data
        ]
        return _stack(promote(*items))
    if not is_operand(data) and not isinstance(data, range):
        raise TypeError(f"cannot make a Tensor from {type(data).__name__}")
    return wrap(_converted(data, dtype))


def constant(value: float, dtype: DType) -> Storage:
    """A Python int or float as an operand. Others share the Storage, so no Tensor may hold it."""
    return _constant(value, dtype, not value and copysign(1, value) < 0)


@lru_cache(maxsize=1024, typed=True)
def _constant(value: float, dtype: DType, is_negative_zero: bool) -> Storage:
    return Storage(_converted(value, dtype))


def _converted(data: Any, dtype: DType | None) -> Array:
    array = np.asarray(data)
    if array.dtype.kind == "O" and isinstance(data, int) and dtype and dtype.is_inexact:
        array = np.array(float(data))
    if array.dtype.byteorder == ">":
        array = array.astype(array.dtype.newbyteorder("="))
    found = t.from_numpy(array.dtype)
    if dtype is None:
        python_floats = found is t.F64 and not isinstance(data, np.ndarray | np.generic)
        dtype = t.F32 if python_floats else found
    return copied(array if dtype is found else quietly().run(support.cast, array, dtype.numpy))


def _holds_tensors(items: tuple[Any, ...] | list[Any]) -> bool:
    return any(
        isinstance(item, Tensor | number.Number | Dim)
        or (isinstance(item, tuple | list) and _holds_tensors(item))
        for item in items
    )


def _stack(rows: Sequence[Tensor]) -> Tensor:
    parts = tuple(row.reshape((1, *row.shape)) for row in rows)
    return parts[0] if len(parts) == 1 else dispatch.apply(ge.ConcatV2, parts, 0, N=len(parts))
