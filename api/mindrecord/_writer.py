"""Writing a set of MindRecord files."""

import os
from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple, Self

from msir.mindrecord._fields import Field, join_blob
from msir.mindrecord._reader import PathLike, open_shards
from msir.mindrecord._shard import ShardWriter, with_length

_MAX_SHARDS = 1000


class MSRStatus(Enum):
    SUCCESS = 0
    FAILED = 1


SUCCESS, FAILED = MSRStatus


class _Encoded(NamedTuple):
    raw: bytes
    blob: bytes
    keys: list[Any]
    saved_bytes: int


def _check_size(name: str, size: int, least: int, most: int) -> None:
    if not least <= size <= most or size % 4096:
        raise ValueError(f"{name} must be a multiple of 4096 from {least} to {most}, got {size}")


class FileWriter:
    """Writes records to `shard_num` files. Several get their numbers as a suffix."""

    def __init__(self, file_name: PathLike, shard_num: int = 1, overwrite: bool = False) -> None:
        if not isinstance(shard_num, int) or not 1 <= shard_num <= _MAX_SHARDS:
            raise ValueError(f"shard_num must be from 1 to {_MAX_SHARDS}, got {shard_num!r}")
        name, digits = os.fspath(file_name), len(str(shard_num - 1))
        self._paths = (
            [name] if shard_num == 1 else [f"{name}{at:0{digits}}" for at in range(shard_num)]
        )
        self._overwrite = overwrite
        self._header_size, self._page_size = 1 << 24, 1 << 25
        self._fields: dict[str, Field] = {}
        self._blob_fields: list[Field] = []
        self._indexed: list[Field] = []
        self._description, self._saved_bytes = "", 0
        self._shards: list[ShardWriter] = []

    @classmethod
    def open_for_append(cls, file_name: PathLike) -> Self:
        """A writer that adds to this file and to those written with it."""
        shards = open_shards(file_name)
        header, writer = shards[0].header, cls(file_name)
        writer._paths = [shard.path for shard in shards]
        writer._header_size, writer._page_size = header["header_size"], header["page_size"]
        writer._fields, writer._blob_fields = shards[0].fields, shards[0].blob_fields
        writer._indexed = [
            writer._fields[key["index_field"]] for key in header["index_fields"] or ()
        ]
        writer._description = header["schema"][0]["desc"]
        writer._saved_bytes = header.get("compression_size", 0)
        writer._shards = writer._shard_writers()
        for shard, appender in zip(shards, writer._shards):
            appender.pages, appender.index_rows = shard.header["page"] or [], shard.index_rows()
        return writer

    def _check_unopened(self, method: str) -> None:
        if self._shards:
            raise RuntimeError(f"{method} must be called before any record is written")

    def add_schema(self, content: Mapping[str, Any], desc: str | None = None) -> None:
        """`content` gives each field a 'type', and each array a 'shape' that may hold one -1."""
        if self._fields or not content:
            raise ValueError("a MindRecord file has one schema, with at least one field")
        self._fields = {name: Field.parse(name, content[name]) for name in sorted(content)}
        self._blob_fields = [field for field in self._fields.values() if field.is_blob]
        self._indexed = [field for field in self._fields.values() if not field.is_blob]
        self._description = desc or ""

    def add_index(self, index_fields: Sequence[str]) -> None:
        """Choose the numbers and strings that the index holds. By default it holds all."""
        self._check_unopened("add_index")
        for name in index_fields:
            if name not in self._fields or self._fields[name].is_blob:
                raise ValueError(
                    f"an index field must be a number or string of the schema, got {name!r}"
                )
        self._indexed = [self._fields[name] for name in dict.fromkeys(index_fields)]

    def set_header_size(self, header_size: int) -> None:
        self._check_unopened("set_header_size")
        _check_size("header_size", header_size, 1 << 14, 1 << 27)
        self._header_size = header_size

    def set_page_size(self, page_size: int) -> None:
        """A record must fit in a page."""
        self._check_unopened("set_page_size")
        _check_size("page_size", page_size, 1 << 15, 1 << 28)
        self._page_size = page_size

    def _shard_writers(self) -> list[ShardWriter]:
        sizes = self._header_size, self._page_size
        return [ShardWriter(path, at, *sizes) for at, path in enumerate(self._paths)]

    def _open(self) -> None:
        if self._shards:
            return
        if not self._fields:
            raise RuntimeError("add_schema must be called before any record is written")
        files = [Path(path + suffix) for path in self._paths for suffix in ("", ".db")]
        for file in files:
            if file.exists() and not self._overwrite:
                raise FileExistsError(f"{file} already exists; pass overwrite=True to replace it")
        for file in files:
            file.unlink(missing_ok=True)
        for path in self._paths:
            Path(path).touch()
        self._shards = self._shard_writers()

    def _encode(self, record: Mapping[str, Any]) -> _Encoded:
        import msgpack

        if missing := [name for name in self._fields if name not in record]:
            raise ValueError(f"it lacks the fields {missing}")
        values = {name: field.checked(record[name]) for name, field in self._fields.items()}
        scalars = {name: values[name] for name, field in self._fields.items() if not field.is_blob}
        parts = [field.encode(values[field.name]) for field in self._blob_fields]
        raw, blob = with_length(msgpack.packb(scalars or None)), with_length(join_blob(parts))
        if (size := max(len(raw), len(blob))) > self._page_size:
            raise ValueError(f"its {size} bytes exceed a page; call set_page_size")
        packed = [(f.name, part) for f, part in zip(self._blob_fields, parts) if f.is_packed]
        saved = sum(values[name].nbytes - len(part) for name, part in packed)
        return _Encoded(raw, blob, [values[field.name] for field in self._indexed], saved)

    def write_raw_data(
        self, raw_data: Sequence[Mapping[str, Any]], parallel_writer: bool = False
    ) -> None:
        """Spread the records over the files. If one does not fit the schema, none is written."""
        if isinstance(raw_data, Mapping):
            raise TypeError("write_raw_data needs a list of records, got a single one")
        self._open()
        records = []
        for at, record in enumerate(raw_data):
            try:
                records.append(self._encode(record))
            except ValueError as error:
                raise ValueError(f"cannot write record {at} to {self._paths[0]}: {error}") from None
        share, extra = divmod(len(records), len(self._shards))
        emptiest = set(sorted(self._shards, key=lambda shard: len(shard.index_rows))[:extra])
        end = 0
        for shard in self._shards:
            start, end = end, end + share + (shard in emptiest)
            if start < end:
                with open(shard.path, "r+b") as file:
                    for raw, blob, keys, _ in records[start:end]:
                        shard.append(file, raw, blob, keys)
        self._saved_bytes += sum(record.saved_bytes for record in records)

    def commit(self) -> None:
        """Write the headers and the indexes, without which the files cannot be read."""
        self._open()
        schema = {
            "blob_fields": [field.name for field in self._blob_fields],
            "desc": self._description,
            "schema": {name: field.entry() for name, field in self._fields.items()},
        }
        common = {
            "compression_size": self._saved_bytes,
            "index_fields": [{"index_field": f.name, "schema_id": 0} for f in self._indexed],
            "schema": [schema],
            "shard_addresses": [Path(path).name for path in self._paths],
        }
        for shard in self._shards:
            shard.finish(common, self._indexed)
