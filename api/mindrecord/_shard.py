"""One MindRecord file and its index.

A file is a JSON header, then pages of a fixed size. A page holds raw parts or blobs, each after its
little-endian length. The rows whose blobs share a page are a *row group*. The SQLite file beside
it, with the suffix `.db`, gives the place of each row.
"""

import json
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from msir.dialects.dtypes import Array
from msir.mindrecord._fields import Field

VERSION = "3.0"
LENGTH_BYTES = 8

_PLACES = (
    *("ROW_ID", "PAGE_ID_RAW", "PAGE_OFFSET_RAW", "PAGE_OFFSET_RAW_END"),
    *("ROW_GROUP_ID", "PAGE_ID_BLOB", "PAGE_OFFSET_BLOB", "PAGE_OFFSET_BLOB_END"),
)
_SQL_TYPES = {"int32": "INTEGER", "int64": "INTEGER", "string": "TEXT"}


def with_length(data: bytes) -> bytes:
    return len(data).to_bytes(LENGTH_BYTES, "little") + data


class Shard:
    """A file that has been opened for reading. Threads may share it."""

    def __init__(self, path: str) -> None:
        if not os.path.isfile(path):
            raise ValueError(f"the MindRecord file {path} does not exist")
        self.path = path
        try:
            self.header = self._read_header()
            (schema,) = self.header["schema"]
            self.fields = {name: Field.parse(name, e) for name, e in schema["schema"].items()}
            self.blob_fields = [self.fields[name] for name in schema["blob_fields"]]
            self.siblings = [
                Path(path).with_name(Path(name).name) for name in self.header["shard_addresses"]
            ]
            self._spans = self._read_spans()
        except (ValueError, KeyError, TypeError, sqlite3.Error) as error:
            raise ValueError(f"cannot read {path} as MindRecord: {error}") from None

    def __len__(self) -> int:
        return len(self._spans)

    def _read_header(self) -> dict[str, Any]:
        with open(self.path, "rb") as file:
            length = int.from_bytes(file.read(LENGTH_BYTES), "little")
            if not 0 < length <= os.path.getsize(self.path) - LENGTH_BYTES:
                raise ValueError("it has no header; it is cut, foreign or was never committed")
            header: dict[str, Any] = json.loads(file.read(length))
        if header["version"] != VERSION:
            raise ValueError(f"its version is {header['version']}, not {VERSION}")
        return header

    def index_rows(self, columns: str = "*") -> list[Any]:
        index = Path(f"{self.path}.db")
        if not index.is_file():
            raise ValueError(f"its index {index} is missing")
        with closing(sqlite3.connect(f"{index.absolute().as_uri()}?mode=ro", uri=True)) as database:
            try:
                return database.execute(f"SELECT {columns} FROM INDEXES ORDER BY ROW_ID").fetchall()
            except sqlite3.Error as error:
                raise ValueError(f"its index {index} is damaged: {error}") from None

    def _read_spans(self) -> Array:
        """For each row, where its raw part and its blob start and end in the file."""
        places = np.array(self.index_rows(", ".join(_PLACES)), np.int64).reshape(-1, 2, 4)
        page_starts = self.header["header_size"] + places[:, :, 1:2] * self.header["page_size"]
        spans: Array = page_starts + places[:, :, 2:]
        if len(spans) != max((page["end_row_id"] for page in self.header["page"] or ()), default=0):
            raise ValueError(f"its index {self.path}.db belongs to another file")
        if spans.max(initial=0) > os.path.getsize(self.path):
            raise ValueError(f"it is cut short of the {spans.max()} bytes that its index promises")
        return spans

    def read(self, file: BinaryIO, row: int, is_blob: bool) -> bytes:
        start, end = self._spans[row, int(is_blob)].tolist()
        file.seek(start)
        length, data = file.read(LENGTH_BYTES), file.read(end - start - LENGTH_BYTES)
        if int.from_bytes(length, "little") != len(data):
            raise ValueError("its length is not the one in the index")
        return data


class ShardWriter:
    """Appends rows to a file, and writes its header and index at the end."""

    def __init__(self, path: str, number: int, header_size: int, page_size: int) -> None:
        self.path, self._number = path, number
        self._header_size, self._page_size = header_size, page_size
        self.pages: list[dict[str, Any]] = []
        self.index_rows: list[Sequence[Any]] = []
        self._raw: dict[str, Any] = {}
        self._blob: dict[str, Any] = {}

    def _new_page(self, kind: str) -> dict[str, Any]:
        is_blob = kind == "BLOB_DATA"
        first_row = len(self.index_rows) if is_blob else 0
        page = {
            "end_row_id": first_row,
            "page_id": len(self.pages),
            "page_size": 0,
            "page_type": kind,
            "page_type_id": sum(page["page_type"] == kind for page in self.pages),
            "row_group_ids": [{"id": 0, "offset": 0}] if is_blob else [],
            "shard_id": self._number,
            "start_row_id": first_row,
        }
        self.pages.append(page)
        return page

    def _fits(self, page: dict[str, Any], data: bytes) -> bool:
        return bool(page) and page["page_size"] + len(data) <= self._page_size

    def _put(self, file: BinaryIO, page: dict[str, Any], data: bytes) -> tuple[int, int, int]:
        start = page["page_size"]
        file.seek(self._header_size + page["page_id"] * self._page_size + start)
        page["page_size"] += file.write(data)
        return page["page_id"], start, page["page_size"]

    def append(self, file: BinaryIO, raw: bytes, blob: bytes, keys: Sequence[Any]) -> None:
        # The raw parts of a row group share a page too, so either overflow starts a new group.
        if not (self._fits(self._raw, raw) and self._fits(self._blob, blob)):
            self._blob = self._new_page("BLOB_DATA")
            if not self._fits(self._raw, raw):
                self._raw = self._new_page("RAW_DATA")
            group = {"id": self._blob["page_type_id"], "offset": self._raw["page_size"]}
            self._raw["row_group_ids"].append(group)
        self._blob["end_row_id"] += 1
        raw_place, blob_place = self._put(file, self._raw, raw), self._put(file, self._blob, blob)
        places = len(self.index_rows), *raw_place, self._blob["page_type_id"], *blob_place
        self.index_rows.append([*places, *(cell for key in keys for cell in (0, key))])

    def finish(self, common: dict[str, Any], indexed: Sequence[Field]) -> None:
        sizes = {"header_size": self._header_size, "page_size": self._page_size}
        own = {"page": self.pages, "shard_id": self._number, "statistics": None, "version": VERSION}
        header = with_length(json.dumps(common | sizes | own, separators=(",", ":")).encode())
        if len(header) > self._header_size:
            raise ValueError(
                f"the header of {self.path} needs {len(header)} bytes; call set_header_size"
            )
        self._write_index(indexed)
        with open(self.path, "r+b") as file:
            file.write(header)
            if not self.pages:
                file.truncate(self._header_size)

    def _write_index(self, indexed: Sequence[Field]) -> None:
        columns, keys = [f"{name} INT NOT NULL" for name in _PLACES], ["ROW_ID"]
        for at, field in enumerate(indexed):
            columns += [f"INC_{at} INT", f'"{field.name}_0" {_SQL_TYPES.get(field.type, "REAL")}']
            keys.append(f"INC_{at}")
        Path(f"{self.path}.db").unlink(missing_ok=True)
        with closing(sqlite3.connect(f"{self.path}.db")) as database, database:
            database.execute(
                f"CREATE TABLE INDEXES({', '.join(columns)}, PRIMARY KEY({', '.join(keys)}))"
            )
            database.execute("CREATE TABLE SHARD_NAME(NAME TEXT NOT NULL)")
            database.execute("INSERT INTO SHARD_NAME VALUES(?)", [Path(self.path).name])
            slots = ", ".join("?" * len(columns))
            database.executemany(f"INSERT INTO INDEXES VALUES({slots})", self.index_rows)
