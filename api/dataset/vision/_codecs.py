"""Between images and the bytes of their files."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from msir.dataset.transforms._base import Transform, check_int
from msir.dataset.vision._backends import Image, as_array, opencv, pillow
from msir.dataset.vision._enums import ImageReadMode
from msir.dialects.dtypes import Array

__all__ = [
    "Decode",
    "encode_jpeg",
    "encode_png",
    "read_file",
    "read_image",
    "write_file",
    "write_jpeg",
    "write_png",
]

Filename = str | PathLike[str]


def _as_bytes(data: Any) -> Array:
    if isinstance(data, bytes | bytearray | memoryview):
        return np.frombuffer(data, np.uint8)
    array = np.asarray(data)
    if array.dtype.kind == "S" and array.size == 1:
        return np.frombuffer(array.tobytes(), np.uint8)
    if array.ndim != 1 or array.dtype not in (np.uint8, np.int8):
        raise TypeError(
            "expected the bytes of a file as a 1-D uint8 array, "
            f"got dtype {array.dtype} and shape {array.shape}"
        )
    return np.ascontiguousarray(array).view(np.uint8)


@dataclass(eq=False)
class Decode(Transform):
    """Gives 8-bit RGB, whatever the file holds. Like MindSpore, it ignores EXIF orientation."""

    to_pil: bool = False

    def __call__(self, data: Any) -> Image:
        return (pillow() if self.to_pil else opencv()).decode(_as_bytes(data))


def read_file(filename: Filename) -> Array:
    return np.fromfile(filename, np.uint8)


def read_image(filename: Filename, mode: ImageReadMode = ImageReadMode.UNCHANGED) -> Array:
    """An array of shape (H, W, C). Every mode but UNCHANGED follows EXIF orientation."""
    mode = ImageReadMode(mode)
    try:
        return np.asarray(opencv().read(read_file(filename), mode))
    except ValueError as error:
        raise ValueError(f"{filename}: {error}") from None


def encode_jpeg(image: Image, quality: int = 75) -> Array:
    check_int("quality", quality, 1, 100)
    return np.asarray(opencv().encode_jpeg(as_array(image), quality))


def encode_png(image: Image, compression_level: int = 6) -> Array:
    check_int("compression_level", compression_level, 0, 9)
    return np.asarray(opencv().encode_png(as_array(image), compression_level))


def write_file(filename: Filename, data: Any) -> None:
    Path(filename).write_bytes(_as_bytes(data).data)


def write_jpeg(filename: Filename, image: Image, quality: int = 75) -> None:
    write_file(filename, encode_jpeg(image, quality))


def write_png(filename: Filename, image: Image, compression_level: int = 6) -> None:
    write_file(filename, encode_png(image, compression_level))
