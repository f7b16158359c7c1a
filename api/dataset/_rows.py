"""Rows and their columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from msir.runtime.tensor import Tensor

Row = dict[str, Any]
"""The value of each column: an array, or a dict that the program put there."""

Columns = str | Sequence[str] | None

ORIGIN = ""
"""A key that is no column. It holds the file that a row came from, for error messages."""


def as_column(value: Any) -> Any:
    """A copy, since user code may reuse its buffers or write to its inputs."""
    if isinstance(value, dict):
        return {
            key: entry.copy() if isinstance(entry, np.ndarray) else entry
            for key, entry in value.items()
        }
    return value.asnumpy() if isinstance(value, Tensor) else np.array(value)


def as_tuple(values: Any) -> tuple[Any, ...]:
    return values if isinstance(values, tuple) else (values,)


def by_name(names: Sequence[str], values: Sequence[Any], what: str) -> Row:
    if len(values) != len(names):
        raise ValueError(f"{what} gave {len(values)} value(s) for the columns {list(names)}")
    return dict(zip(names, values))


def as_row(names: Sequence[str], values: Any, what: str) -> Row:
    return by_name(names, [as_column(value) for value in as_tuple(values)], what)


def as_names(columns: Columns) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns or ())


def as_tensors(value: Any) -> Any:
    """Numbers become Tensors, inside dicts and lists too. Text stays in NumPy arrays."""
    if isinstance(value, dict):
        return {key: as_tensors(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(as_tensors, value))
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value)
    return array if array.dtype.kind in "SU" else Tensor(array)


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be an int of at least {least}, got {value!r}")
