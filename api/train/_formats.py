"""Reading and writing named arrays as `.ckpt` or safetensors files. Neither format holds code."""

import io
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from msir import log
from msir.dialects import dtypes
from msir.dialects.dtypes import Array
from msir.runtime import files

Entries = Mapping[str, Array | str]

_ENTRY_TAG = b"\x0a"
"""The tag of length-delimited field 1. A `.ckpt` file is a message that repeats this field."""
_MAX_CHUNK_BYTES = 512 << 20
"""A message cannot reach 2 GiB, so a larger array is several entries of one name."""
_CRC_MARK, _CRC_SIZE = b"crc_num", 10
_CRC_KEY = _CRC_MARK.decode()
_TEXT = "str"
_DTYPES = {str(dtype): dtype for dtype in dtypes.ORDINARY if dtype.storage is not None}
_UNSUPPORTED = ("Int4", "Float8E4M3FN", "Float8E5M2", "HiFloat8")
_LIBRARIES = ("ms", "pt", "np", "tf", "flax", "mlx", "paddle")
"""What libraries put under "format" in the metadata of a safetensors file."""


@cache
def _entry_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="checkpoint.proto", syntax="proto2")
    array, entry = file.message_type.add(name="Array"), file.message_type.add(name="Entry")
    array.field.add(name="dims", number=1, type=field.TYPE_INT64, label=field.LABEL_REPEATED)
    array.field.add(name="dtype", number=2, type=field.TYPE_STRING, label=field.LABEL_OPTIONAL)
    array.field.add(name="data", number=3, type=field.TYPE_BYTES, label=field.LABEL_OPTIONAL)
    entry.field.add(name="name", number=1, type=field.TYPE_STRING, label=field.LABEL_OPTIONAL)
    entry.field.add(
        name="array",
        number=2,
        type=field.TYPE_MESSAGE,
        type_name="Array",
        label=field.LABEL_OPTIONAL,
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Entry"))


def encode_ckpt(entries: Entries, with_crc: bool) -> bytes:
    from google.protobuf import proto

    stream = io.BytesIO()
    dims: tuple[int, ...]
    for name, value in entries.items():
        if isinstance(value, str):
            # MindSpore reads a NumPy string, which has at least one character.
            dims, dtype, data = (0,), _TEXT, (value or "\0").encode("utf-32-le")
        else:
            dims, dtype, data = value.shape, str(dtypes.spec_of_array(value).dtype), value.tobytes()
        for start in range(0, len(data) or 1, _MAX_CHUNK_BYTES):
            chunk = {"dims": dims, "dtype": dtype, "data": data[start : start + _MAX_CHUNK_BYTES]}
            stream.write(_ENTRY_TAG)
            proto.serialize_length_prefixed(_entry_class()(name=name, array=chunk), stream)
    if with_crc:
        stream.write(_CRC_MARK + zlib.crc32(stream.getvalue()).to_bytes(_CRC_SIZE, "big"))
    return stream.getvalue()


def _without_crc(data: bytes, must_have: bool) -> bytes:
    end = len(data) - _CRC_SIZE - len(_CRC_MARK)
    if end < 0 or not data.startswith(_CRC_MARK, end):
        if must_have:
            raise ValueError("it has no checksum")
        return data
    if zlib.crc32(memoryview(data)[:end]) != int.from_bytes(data[-_CRC_SIZE:], "big"):
        raise ValueError("its checksum is wrong")
    return data[:end]


def _next_entry(stream: io.BytesIO) -> Any:
    """The entry that starts here, or None if there is no whole one."""
    from google.protobuf import message, proto

    if stream.read(1) != _ENTRY_TAG:
        return None
    try:
        entry = proto.parse_length_prefixed(_entry_class(), stream)
    except (message.DecodeError, ValueError, OverflowError, IndexError):
        return None
    if entry is None or not entry.HasField("name") or not entry.array.HasField("data"):
        return None
    # Protobuf gives a name that is not UTF-8 as bytes.
    return entry if isinstance(entry.name, str) else None


def _messages(data: bytes) -> Iterator[Any]:
    stream = io.BytesIO(data)
    while (start := stream.tell()) < len(data):
        if (entry := _next_entry(stream)) is None:
            raise ValueError(f"there is no whole tensor at byte {start} of {len(data)}")
        yield entry


def _decoded(name: str, dims: tuple[int, ...], dtype: str, data: bytes) -> Array | str:
    if dtype == _TEXT:
        return data.decode("utf-32-le").rstrip("\0")
    if dtype in _UNSUPPORTED:
        raise files.UnsupportedDType(name, dtype)
    if dtype not in _DTYPES:
        raise ValueError(f"'{name}' has the dtype {dtype!r}, which msir lacks")
    # Older releases of MindSpore give a scalar the dims [0].
    shape = () if dims == (0,) and data else dims
    if min(shape, default=0) < 0 or prod(shape) * _DTYPES[dtype].numpy.itemsize != len(data):
        raise ValueError(f"'{name}' has {len(data)} bytes for a {dtype} tensor of shape {shape}")
    return np.frombuffer(data, _DTYPES[dtype].numpy).reshape(shape)


def read_ckpt(path: Path, check_crc: bool, is_wanted: Callable[[str], bool]) -> Entries:
    found: dict[str, tuple[tuple[int, ...], str, list[bytes]]] = {}
    for entry in _messages(_without_crc(path.read_bytes(), check_crc)):
        array = entry.array
        found.setdefault(entry.name, (tuple(array.dims), array.dtype, []))[2].append(array.data)
    if not found:
        raise ValueError("it is empty")
    return {
        name: _decoded(name, dims, dtype, b"".join(chunks))
        for name, (dims, dtype, chunks) in found.items()
        if is_wanted(name)
    }


def _is_foreign(metadata: Mapping[str, str]) -> bool:
    """Whether the metadata is a library's own, and not the strings of an `append_dict`."""
    return metadata.get("format") in _LIBRARIES


def _checksum(arrays: Mapping[str, Array]) -> str:
    """The CRC-32 of each name and its elements, in the order of the names, as MindSpore has it."""
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].tobytes(), zlib.crc32(name.encode(), total))
    return str(total)


def encode_safetensors(entries: Entries, with_crc: bool = False) -> bytes:
    from safetensors.numpy import save

    texts = {name: value for name, value in entries.items() if isinstance(value, str)}
    if _is_foreign(texts):
        raise ValueError(
            f"the string 'format' cannot be {texts['format']!r}, which marks a library"
        )
    arrays = {
        name: np.asarray(value, order="C") for name, value in entries.items() if name not in texts
    }
    if _CRC_KEY in texts:
        raise ValueError(f"a string cannot be called '{_CRC_KEY}', which names the checksum")
    if with_crc:
        texts[_CRC_KEY] = _checksum(arrays)
    return save(arrays, texts or None)


def read_safetensors(path: Path, check_crc: bool, is_wanted: Callable[[str], bool]) -> Entries:
    arrays, metadata = files.read_safetensors(path, lambda name: check_crc or is_wanted(name))
    stored = metadata.pop(_CRC_KEY, None)
    if check_crc and stored is None:
        log.warning("%s has no checksum to check", path)
    elif check_crc and stored != _checksum(arrays):
        raise ValueError("its checksum is wrong")
    arrays = {name: array for name, array in arrays.items() if is_wanted(name)}
    if _is_foreign(metadata):
        return arrays
    return {**{name: text for name, text in metadata.items() if is_wanted(name)}, **arrays}
