"""Writing rows as MindRecord files."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from msir.dataset._batching import groups
from msir.dataset._rows import Row
from msir.mindrecord import FileWriter


def save(rows: Iterable[Row], file_name: str, num_files: int) -> None:
    """The first row gives the schema. The first axis of an array may vary."""
    source = iter(rows)
    if (first := next(source, None)) is None:
        raise ValueError("cannot save a dataset that has no rows")
    writer = FileWriter(file_name, num_files)
    writer.add_schema({name: _field(name, value) for name, value in first.items()})
    records = (
        {name: _stored(value) for name, value in row.items()}
        for row in itertools.chain([first], source)
    )
    for group in groups(records, 64, drop_remainder=False, epoch=0):
        writer.write_raw_data(group)
    writer.commit()


def _field(name: str, value: Any) -> dict[str, Any]:
    kind = value.dtype.kind if isinstance(value, np.ndarray) else "O"
    if kind in "SU" and value.size == 1:
        return {"type": "bytes" if kind == "S" else "string"}
    if kind not in "biuf":
        raise TypeError(
            f"cannot save the column '{name}': MindRecord holds numbers and single strings"
        )
    narrow, wide = ("float32", "float64") if kind == "f" else ("int32", "int64")
    field: dict[str, Any] = {"type": narrow if np.can_cast(value.dtype, narrow) else wide}
    return field | ({"shape": [-1, *value.shape[1:]]} if value.ndim else {})


def _stored(value: Any) -> Any:
    if value.dtype.kind == "S":
        return value.tobytes()
    return value.item() if value.dtype.kind == "U" or not value.ndim else value
