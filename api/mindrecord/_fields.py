"""How the fields of a record are stored.

A record has two parts. The *raw* part is a MessagePack map of the numbers and strings. The *blob*
holds the bytes and arrays in the header's order, each after its big-endian length if there are
several. An array of integers is packed: a big-endian count, two bits for each element that give
its width as 1, 2, 4 or 8 bytes, and the little-endian elements.
"""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from msir.dialects.dtypes import Array

_NUMBERS = ("int32", "int64", "float32", "float64")
_SHIFTS = np.array([6, 4, 2, 0], np.uint8)
_BYTES = np.arange(8)
_NO_BLOB = bytes(4)


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    shape: tuple[int, ...] | None

    @staticmethod
    def parse(name: str, entry: Any) -> "Field":
        if not re.fullmatch(r"\w+", name, re.ASCII):
            raise ValueError(f"a field's name has only letters, digits and '_', got {name!r}")
        if not isinstance(entry, Mapping) or set(entry) - {"shape"} != {"type"}:
            raise ValueError(
                f"the field '{name}' needs a 'type' and may have a 'shape', got {entry!r}"
            )
        shape = tuple(map(int, entry["shape"])) if "shape" in entry else None
        types = (*_NUMBERS, "string", "bytes") if shape is None else _NUMBERS
        if entry["type"] not in types:
            raise ValueError(f"the type of '{name}' must be one of {types}, got {entry['type']!r}")
        if shape is not None and (shape.count(-1) > 1 or min(shape, default=0) < -1):
            raise ValueError(f"the shape of '{name}' may have one -1, got {list(shape)}")
        return Field(name, entry["type"], shape)

    @property
    def is_blob(self) -> bool:
        return self.shape is not None or self.type == "bytes"

    @property
    def is_packed(self) -> bool:
        return self.shape is not None and self.type.startswith("int")

    def entry(self) -> dict[str, Any]:
        return ({} if self.shape is None else {"shape": list(self.shape)}) | {"type": self.type}

    def checked(self, value: Any) -> Any:
        """`value` as this field stores it. One that would change, beyond rounding, is an error."""
        if self.shape is not None:
            return self._checked_array(np.asarray(value), self.shape)
        kinds: dict[str, Any] = {"string": str, "bytes": bytes | bytearray | memoryview}
        is_integer = self.type.startswith("int")
        if not isinstance(value, kinds.get(self.type, Integral if is_integer else Real)):
            raise ValueError(f"'{self.name}' must be {self.type}, got {type(value).__name__}")
        if self.type in kinds:
            return str(value) if self.type == "string" else bytes(value)
        return self._checked_array(np.asarray(value), ()).item()

    def _checked_array(self, array: Array, shape: tuple[int, ...]) -> Array:
        if array.dtype.kind not in "biuf":
            raise ValueError(f"'{self.name}' must be {self.type}, got {array.dtype}")
        known = math.prod(extent for extent in shape if extent != -1)
        if array.size % max(known, 1) if -1 in shape else array.size != known:
            raise ValueError(f"'{self.name}' must fit the shape {list(shape)}, got {array.shape}")
        with np.errstate(invalid="ignore"):
            stored = array.astype(self.type, copy=False)
        if stored.dtype.kind == "i" and stored is not array and (stored != array).any():
            raise ValueError(f"'{self.name}' has values that {self.type} cannot hold")
        return stored

    def encode(self, value: Any) -> bytes:
        if self.shape is None:
            return bytes(value)
        return _pack(value) if self.is_packed else bytes(value.tobytes())

    def decode(self, data: bytes) -> Any:
        if self.shape is None:
            return data
        array = _unpack(data) if self.is_packed else np.frombuffer(data, self.type)
        return array.astype(self.type).reshape(self.shape)


def _pack(array: Array) -> bytes:
    values = array.astype("<i8").ravel()
    magnitudes = np.where(values < 0, ~values, values)
    codes = np.zeros(-(-len(values) // 4) * 4, np.uint8)
    codes[: len(values)] = np.searchsorted([1 << 7, 1 << 15, 1 << 31], magnitudes, side="right")
    widths = np.bitwise_or.reduce(codes.reshape(-1, 4) << _SHIFTS, axis=1)
    is_kept = np.less(_BYTES, 1 << codes[: len(values), None])
    elements = values.view(np.uint8).reshape(-1, 8)[is_kept]
    return b"".join([len(values).to_bytes(4, "big"), widths.tobytes(), elements.tobytes()])


def _unpack(data: bytes) -> Array:
    count = int.from_bytes(data[:4], "big")
    codes = np.frombuffer(data, np.uint8, -(-count // 4), 4)
    widths = 1 << ((codes[:, None] >> _SHIFTS) & 3).ravel()[:count]
    elements = np.zeros((count, 8), np.uint8)
    elements[np.less(_BYTES, widths[:, None])] = np.frombuffer(
        data, np.uint8, offset=4 + len(codes)
    )
    # Shifting up and back extends the sign.
    spare_bits = 64 - 8 * widths.astype(np.int64)
    return np.asarray(elements.view("<i8").ravel() << spare_bits >> spare_bits)


def join_blob(parts: list[bytes]) -> bytes:
    if len(parts) == 1:
        return parts[0]
    return b"".join(len(part).to_bytes(8, "big") + part for part in parts) or _NO_BLOB


def split_blob(blob: bytes, fields: list[Field], wanted: Collection[str]) -> dict[str, Any]:
    if len(fields) == 1:
        return {fields[0].name: fields[0].decode(blob)}
    values, end = {}, 0
    for field in fields:
        start = end + 8
        end = start + int.from_bytes(blob[end:start], "big")
        if end > len(blob):
            raise ValueError(f"the field '{field.name}' runs past the end of its record")
        if field.name in wanted:
            values[field.name] = field.decode(blob[start:end])
    return values
