"""The values of a node's attributes: as the user gives them, as they are stored, and as shown."""

import copy
from typing import Any

import numpy as np

from msir.dialects.dtypes import DType
from msir.dialects.ge.attributes import Kind
from msir.ge._desc import DataType, TensorDesc, as_dtype
from msir.ge._tensor import Tensor


def stored(kind: Kind, value: Any) -> Any:
    """A copy of what the user gives for an attribute, with GE's enumerations resolved."""
    if kind.item and isinstance(value, list | tuple | range | np.ndarray):
        return tuple(stored(kind.item, item) for item in value)
    if kind is Kind.TENSOR:
        if isinstance(value, np.ndarray | np.generic):
            return Tensor.from_numpy(value)
        if not isinstance(value, Tensor):
            raise TypeError(f"must be a ge.Tensor, got {type(value).__name__}")
        return copy.copy(value)
    if kind is Kind.TYPE:
        return as_dtype(value)
    return value.code if kind is Kind.INT and isinstance(value, DType) else value


def stored_extra(value: Any) -> Any:
    """The same for an attribute outside the prototype, whose kind follows from its value."""
    match value:
        case DataType():
            return as_dtype(value)
        case bool() | str() | bytes() | DType():
            return value
        case int() | np.integer():
            return Kind.INT.normalise(value)
        case float() | np.floating():
            return Kind.FLOAT.normalise(value)
        case list() | tuple():
            items = tuple(map(stored_extra, value))
            if len({type(item) for item in items} | {tuple}) == 1 + bool(items):
                return items
    raise TypeError(f"must be a number, a string, a dtype or a list of one of them, got {value!r}")


def plain(value: Any) -> Any:
    """Convert a stored attribute to the form that the dialect takes."""
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    return value._array() if isinstance(value, Tensor) else value


def from_plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(from_plain, value))
    return Tensor._holding(value) if isinstance(value, np.ndarray) else value


def shown(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(shown, value))
    return TensorDesc(dtype=value).get_data_type() if isinstance(value, DType) else copy.copy(value)
