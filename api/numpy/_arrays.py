"""How `numpy` takes its operands: Python's ints and floats, and NumPy's, become 32 bits wide."""

from typing import Any

from msir.dialects import dtypes as t
from msir.runtime.functions.promotion import as_dtype, as_tensor, weak_dtype
from msir.runtime.tensor import Tensor, is_constant

_NARROWER = {t.I64: t.I32, t.F64: t.F32}
_BY_PYTHON_NAME = {int: t.I32, "int": t.I32, "float": t.F32}


def _holds_tensor(data: Any) -> bool:
    return isinstance(data, Tensor) or (
        isinstance(data, tuple | list) and any(map(_holds_tensor, data))
    )


def dtype_of(dtype: Any) -> t.DType | None:
    """What a `dtype` argument stands for."""
    if dtype is None:
        return None
    return _BY_PYTHON_NAME.get(dtype) or as_dtype(dtype)


def operand(data: Any, dtype: Any = None) -> Tensor:
    x = as_tensor(data, dtype_of(dtype))
    if dtype is not None or _holds_tensor(data):
        return x
    narrow = _NARROWER.get(x.dtype, x.dtype)
    if narrow is t.I32 and is_constant(x) and (x.astype(narrow) != x).any():
        raise OverflowError("an int does not fit in the 32 bits that numpy gives it; pass a dtype")
    return x.astype(narrow)


def operands(*values: Any) -> list[Any]:
    """Numbers beside a Tensor stay numbers, and so yield to its dtype."""
    keeps_numbers = any(weak_dtype(value) is None for value in values)
    return [value if keeps_numbers and weak_dtype(value) else operand(value) for value in values]
