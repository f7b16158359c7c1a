"""Choosing the library for an image: Pillow for a PIL image, and OpenCV for an array.

`_opencv` and `_pillow` define the same functions. Each is imported on first use, since the
libraries are optional.
"""

import sys
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from msir.dialects.dtypes import Array

Image = Any
"""A PIL image, or an array of shape (H, W) or (..., H, W, C)."""


@cache
def _load(name: str, library: str) -> ModuleType:
    try:
        return import_module(f"msir.dataset.vision.{name}")
    except ModuleNotFoundError as error:
        message = f"this image transform needs {library}: pip install 'msir[images]'"
        raise ModuleNotFoundError(message, name=error.name) from error


def opencv() -> ModuleType:
    return _load("_opencv", "OpenCV")


def pillow() -> ModuleType:
    return _load("_pillow", "Pillow")


def is_pil(image: Image) -> bool:
    if isinstance(image, np.ndarray) or "PIL.Image" not in sys.modules:
        return False
    return bool(pillow().is_image(image))


def backend(image: Image) -> ModuleType:
    return pillow() if is_pil(image) else opencv()


def as_array(image: Image) -> Array:
    array = np.asarray(image)
    if array.ndim < 2:
        raise ValueError(
            f"expected an image of shape (H, W) or (H, W, C), got shape {array.shape}; "
            "the bytes of a file need Decode first"
        )
    return array


def as_image(image: Any) -> Image:
    return image if is_pil(image) else as_array(image)


def require_pil(image: Image, owner: object) -> Image:
    if not is_pil(image):
        raise TypeError(
            f"{type(owner).__name__} needs a PIL image, got {type(image).__name__}; "
            "put ToPIL() or Decode(to_pil=True) before it"
        )
    return image


def extent(image: Image) -> tuple[int, int]:
    """The height and the width."""
    if is_pil(image):
        return image.height, image.width
    shape = as_array(image).shape
    return (shape[0], shape[1]) if len(shape) == 2 else (shape[-3], shape[-2])


def common_extent(images: Sequence[Image]) -> tuple[int, int]:
    extents = {extent(image) for image in images}
    if len(extents) != 1:
        raise ValueError(f"expected images of one height and width, got {sorted(extents)}")
    return extents.pop()


def columns(images: Iterable[Image]) -> Any:
    """The result of a transform: one column, or a tuple of several."""
    results = tuple(images)
    return results[0] if len(results) == 1 else results
