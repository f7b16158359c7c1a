"""TensorFlow's record files of `Example` messages."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from msir.dataset._readers._files import PathLike, check_choice, matching_files, reading
from msir.dataset._readers._streams import StreamDataset
from msir.dataset._rows import ORIGIN, Row
from msir.dataset._samplers import Shuffle
from msir.dataset._schema import Schema, as_schema
from msir.dialects.dtypes import Array

__all__ = ["TFRecordDataset"]

_NATURAL_TYPES = {"bytes_list": "uint8", "float_list": "float32", "int64_list": "int64"}
_READABLE_AS = {
    "bytes_list": ("string", "uint8", "int8"),
    "float_list": ("float",),
    "int64_list": ("int", "uint"),
}
_BLOCK_BYTES = 1 << 16


@cache
def _example_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    feature = file.message_type.add(name="Feature")
    feature.oneof_decl.add(name="kind")
    elements = field.TYPE_BYTES, field.TYPE_FLOAT, field.TYPE_INT64
    for number, (kind, element) in enumerate(zip(_NATURAL_TYPES, elements), 1):
        values = file.message_type.add(name=kind.title())
        values.field.add(name="value", number=1, type=element, label=field.LABEL_REPEATED)
        feature.field.add(name=kind, number=number, type_name=kind.title(), oneof_index=0)
    entry = file.message_type.add(name="Entry")
    entry.field.add(name="key", number=1, type=field.TYPE_STRING)
    entry.field.add(name="value", number=2, type_name="Feature")
    features = file.message_type.add(name="Features")
    features.field.add(name="feature", number=1, type_name="Entry", label=field.LABEL_REPEATED)
    file.message_type.add(name="Example").field.add(name="features", number=1, type_name="Features")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def _features(record: bytes) -> dict[str, Any]:
    from google.protobuf.message import DecodeError

    try:
        example = _example_class().FromString(record)
    except DecodeError:
        raise ValueError("it is not an Example") from None
    return {entry.key: entry.value for entry in example.features.feature}


def _masked_crc(data: bytes) -> bytes:
    import google_crc32c

    crc: int = google_crc32c.value(data)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


class _Inflated(io.RawIOBase):
    """The contents of a zlib stream, for which the standard library has no file object."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self._stream = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._stream.eof:
            packed = self._stream.unconsumed_tail or self._file.read(_BLOCK_BYTES)
            if data := self._stream.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not packed:
                raise EOFError("the compressed stream is cut")
        return 0


def _read_records(path: str, compression: str) -> Iterator[tuple[int, bytes]]:
    """Each record follows its length, and both are followed by their checksums."""
    with reading(path, f"TFRecord with compression_type={compression!r}"), open(path, "rb") as raw:
        file: Any = raw
        if compression:
            file = gzip.open(raw) if compression == "GZIP" else io.BufferedReader(_Inflated(raw))  # noqa: SIM115
        number = 0
        while header := file.read(12):
            if header[8:] != _masked_crc(header[:8]):
                raise ValueError(
                    f"record {number} has no valid header; the file is cut, foreign or compressed otherwise"
                )
            length = int.from_bytes(header[:8], "little")
            # Deflate expands data at most 1032 times.
            is_possible = length <= os.fstat(raw.fileno()).st_size * (1032 if compression else 1)
            if not is_possible or _masked_crc(record := file.read(length)) != file.read(4):
                raise ValueError(f"record {number} is cut or fails its checksum")
            yield number, record
            number += 1
        if not number:
            raise ValueError("it is empty")


def _as_array(feature: Any, column: Mapping[str, Any]) -> Array:
    name, wanted, kind = column["name"], column["type"], feature.WhichOneof("kind")
    values = list(getattr(feature, kind).value) if kind else []
    if kind and not wanted.startswith(_READABLE_AS[kind]):
        raise ValueError(f"the column '{name}' is a {kind}, which cannot be read as {wanted}")
    if wanted == "string":
        array = np.array([value.decode() for value in values], np.str_)
    elif kind == "bytes_list":
        width = max(map(len, values), default=0)
        array = np.frombuffer(b"".join(value.ljust(width) for value in values), wanted).copy()
    else:
        array = np.array(values, wanted)
    try:
        return array.reshape(column.get("shape", -1))
    except ValueError:
        raise ValueError(
            f"the {array.size} values of '{name}' do not fit the shape {column['shape']}"
        ) from None


class TFRecordDataset(StreamDataset):
    """Rows of `Example` records. Without a schema, each feature of the first is a vector.

    A shard takes whole files, unless `shard_equal_rows`.
    """

    def __init__(
        self,
        dataset_files: PathLike | Sequence[PathLike],
        schema: Schema | PathLike | None = None,
        columns_list: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        shard_equal_rows: bool = False,
        cache: None = None,
        compression_type: str | None = None,
    ) -> None:
        self._compression, self._shards_by_file = compression_type or "", not shard_equal_rows
        check_choice("compression_type", self._compression, ["", "GZIP", "ZLIB"])
        files = matching_files(dataset_files)
        if self._shards_by_file and len(files) < (num_shards or 1):
            raise ValueError(
                f"{len(files)} file(s) cannot fill {num_shards} shards; pass shard_equal_rows=True"
            )
        self.schema = as_schema(schema) if schema else self._first_schema(files[0])
        self._columns = {column["name"]: column for column in self.schema.columns}
        names = list(columns_list or self._columns)
        if missing := [name for name in names if name not in self._columns]:
            raise ValueError(f"{files[0]} has no columns {missing}; it has {list(self._columns)}")
        limit = num_samples or self.schema.num_rows
        super().__init__(names, files, limit, shuffle, num_shards, shard_id)

    def _first_schema(self, path: str) -> Schema:
        (_, record), schema = next(self._records(path)), Schema()
        with reading(path, "TFRecord"):
            for name, feature in sorted(_features(record).items()):
                schema.add_column(name, _NATURAL_TYPES.get(feature.WhichOneof("kind"), "float32"))
        return schema

    def _records(self, path: str) -> Iterator[Any]:
        return _read_records(path, self._compression)

    def _parse(self, path: str, record: Any) -> Row:
        place = f"{path}, record {record[0]}"
        with reading(place, "an Example"):
            features = _features(record[1])
            row: Row = {
                name: _as_array(features[name], self._columns[name]) for name in self._names
            }
        return row | {ORIGIN: place}
