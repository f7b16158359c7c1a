"""The `.om` container, which holds a ModelDef beside weights and a device's kernels."""

import os
import struct

from msir.lowering.importers.air.schema import Message, proto
from msir.lowering.importers.core.files import LARGEST_MESSAGE, foreign_kind, parse_message

MAGIC = b"IMOD"

_HEADER_SIZE, _ENCRYPTED_AT = 256, 80
_MODEL_DEF = 0
_MOST_PARTITIONS = 64
_TABLES = (("<I", "<III"), ("<I4x", "<I4xQQ"))
"""The layouts of a table's count and of its entries (type, offset, size), in 32 and in 64 bits."""


def read_offline_model(path: str) -> Message:
    """Only the header and the ModelDef are read, so the file may have any size."""
    label, size = f"{path} is not an offline model", os.path.getsize(path)
    with open(path, "rb") as file:
        head = file.read(_HEADER_SIZE + 8 + 24 * _MOST_PARTITIONS)
        if not head.startswith(MAGIC):
            raise ValueError(f"{label}: it is {foreign_kind(path) or 'of another format'}")
        if size < _HEADER_SIZE + 32:
            raise ValueError(f"{label}: it is cut short, after {size} bytes")
        if head[_ENCRYPTED_AT]:
            raise ValueError(f"{path} is an encrypted offline model, which msir cannot read")
        if (found := _model_partition(head)) is None:
            raise ValueError(
                f"{label}: its table of partitions is cut short or of an unknown layout"
            )
        start, length = found
        if start + length > size:
            raise ValueError(
                f"{label}: it is cut short, after {size:,} of at least {start + length:,} bytes"
            )
        if length > LARGEST_MESSAGE:
            raise ValueError(f"{label}: its graph is over protobuf's limit of 2 GiB")
        file.seek(start)
        return parse_message(file.read(length), proto.ModelDef, label, ["graph"])


def _model_partition(head: bytes) -> tuple[int, int] | None:
    """The ModelDef comes first, at offset 0. That fits only one layout of the table."""
    for count_layout, entry_layout in _TABLES:
        (count,) = struct.unpack_from(count_layout, head, _HEADER_SIZE)
        first = _HEADER_SIZE + struct.calcsize(count_layout)
        kind, offset, length = struct.unpack_from(entry_layout, head, first)
        if 0 < count <= _MOST_PARTITIONS and (kind, offset) == (_MODEL_DEF, 0) and length:
            return first + count * struct.calcsize(entry_layout), length
    return None
