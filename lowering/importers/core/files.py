"""Reading a model's files, with errors that say why one cannot be read."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError, Message

from msir.dialects.dtypes import Array

Parsed = TypeVar("Parsed", bound=Message)
FilePath = str | os.PathLike[str]

LARGEST_MESSAGE = 2**31 - 1
"""Protobuf's limit, in bytes."""

_SIGNATURES = {
    b"version https://git-lfs": "a Git LFS pointer, whose contents were never downloaded",
    b"pk\x03\x04": "a ZIP archive",
    b"\x1f\x8b\x08": "compressed with gzip",
    b"\x89hdf": "an HDF5 file",
    b"\x93numpy": "a NumPy array",
    b"gguf": "a GGUF file",
    b"imod": "an Ascend offline model",
    b"<!doctype html": "a web page",
    b"<html": "a web page",
}
"""In lower case. These are what people most often have in place of a model."""


def foreign_kind(path: FilePath) -> str | None:
    """What the first bytes of a file show it to be, in words that can follow "it is"."""
    with open(path, "rb") as file:
        head = file.read(64)
    known = (kind for start, kind in _SIGNATURES.items() if head.lower().lstrip().startswith(start))
    return next(known, None) if head else "empty"


def read_message(
    path: FilePath, kind: type[Parsed], what: str, required: Sequence[str] = (), text: bool = False
) -> Parsed:
    """The protobuf message in a file, in binary or in `text` form.

    `what` names the format, as in "an ONNX model". Any message parses as any other, so only the
    `required` fields tell a model from a foreign message.
    """
    label = f"{os.fspath(path)} is not {what}"
    if cause := foreign_kind(path):
        raise ValueError(f"{label}: it is {cause}")
    if (size := os.path.getsize(path)) > LARGEST_MESSAGE:
        raise ValueError(f"{label}: it has {size:,} bytes, and protobuf's limit is 2 GiB")
    return parse_message(Path(path).read_bytes(), kind, label, required, text)


def parse_message(
    data: bytes, kind: type[Parsed], label: str, required: Sequence[str] = (), text: bool = False
) -> Parsed:
    """As `read_message`, for a part of a file. Each error starts with `label`."""
    try:
        if text:
            lines = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
            message = text_format.Parse(lines, kind(), allow_unknown_field=True)
        else:
            message = kind.FromString(data)
    except DecodeError:
        raise ValueError(f"{label}: {_damage(data, kind)}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{label}: it is not UTF-8 text") from None
    except text_format.ParseError as error:
        raise ValueError(f"{label}: it is cut short or has a mistake at {error!s:.200}") from None
    except RecursionError:
        raise ValueError(f"{label}: it is nested too deeply") from None
    present = {field.name for field, _ in message.ListFields()}
    if missing := [name for name in required if name not in present]:
        raise ValueError(
            f"{label}: it has no {' and no '.join(missing)}, so it is cut short or of another format"
        )
    return message


def _damage(data: bytes, kind: type[Message]) -> str:
    """Why `data` does not parse. The library does not say, so follow the outermost fields."""
    fields, at = kind.DESCRIPTOR.fields_by_number, 0
    while at < len(data):
        key, at = _varint(data, at)
        if key >> 3 not in fields or key & 7 not in (0, 1, 2, 5):
            return "it is of another format"
        if key & 7 in (1, 5):
            at += 8 if key & 7 == 1 else 4
        else:
            number, at = _varint(data, at)
            at += number if key & 7 == 2 else 0
    if at > LARGEST_MESSAGE:
        return "it is of another format"
    if at > len(data):
        return f"it is cut short, after {len(data):,} of at least {at:,} bytes"
    return "it is corrupt, or of another format"


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """A number and the position after it, which is past the end if the number is cut."""
    number = 0
    for count, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, at + count + 1
    return number, min(at + 10, len(data) + 1)


def path_beside(model: FilePath, location: str, what: str) -> Path:
    """The file that the model file `model` refers to. It must lie in the model's folder.

    A Hugging Face cache links each file of a model into one folder of blobs. So a link may also
    lead to a neighbour of the file that `model` itself is a link to.
    """
    folder = Path(os.path.abspath(model)).parent
    named = Path(os.path.normpath(folder / location.replace("\\", "/")))
    path = named.resolve()
    is_inside = path.is_relative_to(folder.resolve()) or path.parent == Path(model).resolve().parent
    if not (named.is_relative_to(folder) and is_inside):
        raise ValueError(f"{what} is at '{location}', outside the model's folder")
    if not path.is_file():
        raise FileNotFoundError(f"{what} is missing: there is no file {named}")
    return path


def read_range(path: Path, offset: int, length: int, what: str) -> Array:
    """`length` bytes of a file, as an array to take a view of."""
    if offset < 0 or length < 0:
        raise ValueError(f"{what} cannot be read: it has the offset {offset} and length {length}")
    if offset + length > (size := path.stat().st_size):
        raise ValueError(
            f"{what} cannot be read: its file is cut short, "
            f"after {size:,} of at least {offset + length:,} bytes"
        )
    return np.fromfile(path, np.uint8, length, offset=offset)
