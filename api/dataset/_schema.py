"""The names, types and shapes of columns."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from msir.runtime.functions.promotion import as_dtype

__all__ = ["Schema"]

_TYPES = (
    *("bool", "string", "float16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)


class Schema:
    """Columns in order, and perhaps a number of rows, as in MindSpore's JSON schema files."""

    def __init__(self, schema_file: str | PathLike[str] | None = None) -> None:
        self.columns: list[dict[str, Any]] = []
        self.num_rows = 0
        if schema_file is not None:
            try:
                self.from_json(json.loads(Path(schema_file).read_bytes()))
            except (ValueError, KeyError, TypeError) as error:
                raise ValueError(f"{schema_file} is not a schema: {error!r}") from None

    def add_column(self, name: str, de_type: Any, shape: Sequence[int] | None = None) -> None:
        """One extent of `shape` may be -1. Without a shape, the column is a vector."""
        kind = (de_type if isinstance(de_type, str) else str(de_type)).lower()
        if kind not in _TYPES:
            kind = str(as_dtype(de_type).numpy)
        column = {"name": name, "rank": 1 if shape is None else len(shape), "type": kind}
        self.columns.append(column if shape is None else column | {"shape": list(shape)})

    def parse_columns(self, columns: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        if isinstance(columns, Mapping):
            columns = [{"name": name, **column} for name, column in columns.items()]
        self.columns = []
        for column in columns:
            shape = column.get("shape", [] if column.get("rank") == 0 else None)
            self.add_column(column["name"], column["type"], shape)

    def from_json(self, json_obj: Mapping[str, Any]) -> None:
        self.parse_columns(json_obj["columns"])
        self.num_rows = max(int(json_obj.get("numRows", 0)), 0)

    def to_json(self) -> str:
        rows = {"numRows": self.num_rows} if self.num_rows else {}
        return json.dumps({"columns": self.columns, **rows}, indent=2, sort_keys=True)


def as_schema(schema: Schema | str | PathLike[str]) -> Schema:
    return schema if isinstance(schema, Schema) else Schema(schema)
