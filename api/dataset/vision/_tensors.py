"""Transforms that turn images into a network's input. Only `ToPIL` needs an image library."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msir.dataset.transforms import TypeCast
from msir.dataset.transforms._base import Transform
from msir.dataset.vision._backends import Image, as_array, extent, is_pil, pillow
from msir.dialects.dtypes import Array
from msir.runtime.functions.promotion import as_dtype

__all__ = [
    "HWC2CHW",
    "LinearTransformation",
    "Normalize",
    "NormalizePad",
    "Rescale",
    "ToNumpy",
    "ToPIL",
    "ToTensor",
    "ToType",
    "get_image_num_channels",
    "get_image_size",
]


@dataclass(eq=False)
class Rescale(Transform):
    rescale: float
    shift: float

    def __call__(self, image: Image) -> Array:
        return np.asarray(np.asarray(image, np.float32) * self.rescale + self.shift, np.float32)


def _normalized(image: Image, mean: Sequence[float], std: Sequence[float], is_hwc: bool) -> Array:
    pixels = np.array(image, np.float32, order="C")
    channels = 1 if pixels.ndim < 3 else pixels.shape[-1 if is_hwc else -3]
    if not {len(mean), len(std)} <= {1, channels}:
        raise ValueError(
            f"{len(mean)} means and {len(std)} deviations do not fit an image of shape {pixels.shape}"
        )

    def operand(values: Sequence[float]) -> Array:
        array = np.array(values, np.float32).ravel()
        if array.size == 1:
            return array.reshape(())
        if not is_hwc:
            return array.reshape(-1, 1, 1)
        # A whole row, so that NumPy's inner loop is vectorised along it and not over 3 channels.
        return array[None].repeat(pixels.shape[-2], 0)

    pixels -= operand(mean)
    pixels /= operand(std)
    return pixels


def _check_deviations(std: Sequence[float]) -> None:
    if not np.all(std):
        raise ValueError(f"std must not contain 0, got {std!r}")


@dataclass(eq=False)
class Normalize(Transform):
    mean: Sequence[float]
    std: Sequence[float]
    is_hwc: bool = True

    def __post_init__(self) -> None:
        _check_deviations(self.std)

    def __call__(self, image: Image) -> Array:
        return _normalized(image, self.mean, self.std, self.is_hwc)


@dataclass(eq=False)
class NormalizePad(Transform):
    """Normalises, then appends a channel of zeros."""

    mean: Sequence[float]
    std: Sequence[float]
    dtype: str = "float32"
    is_hwc: bool = True

    def __post_init__(self) -> None:
        _check_deviations(self.std)
        if self.dtype not in ("float32", "float16"):
            raise ValueError(f"dtype must be 'float32' or 'float16', got {self.dtype!r}")

    def __call__(self, image: Image) -> Array:
        pixels = _normalized(as_array(image), self.mean, self.std, self.is_hwc)
        axis = -1 if self.is_hwc else -3
        if pixels.ndim == 2:
            pixels = np.expand_dims(pixels, axis)
        zeros = np.zeros_like(pixels.take([0], axis))
        return np.concatenate([pixels, zeros], axis, dtype=self.dtype)


class HWC2CHW(Transform):
    def __call__(self, image: Image) -> Array:
        array = as_array(image)
        return array if array.ndim == 2 else np.moveaxis(array, -1, -3).copy()


@dataclass(eq=False)
class ToTensor(Transform):
    """From (H, W, C) between 0 and 255 to (C, H, W) between 0 and 1."""

    output_type: Any = np.float32

    def __call__(self, image: Image) -> Array:
        dtype = as_dtype(self.output_type).numpy
        planes = np.moveaxis(np.atleast_3d(as_array(image)), -1, -3)
        pixels = planes.astype(np.result_type(dtype, np.float32), order="C")
        pixels /= 255
        return pixels.astype(dtype, copy=False)


class ToType(TypeCast):
    pass


class ToNumpy(Transform):
    def __call__(self, image: Image) -> Array:
        return np.array(image)


class ToPIL(Transform):
    def __call__(self, image: Image) -> Image:
        return image if is_pil(image) else pillow().from_array(as_array(image))


@dataclass(eq=False)
class LinearTransformation(Transform):
    """Flattens the image, subtracts the mean and multiplies by the matrix, as in whitening."""

    transformation_matrix: Array
    mean_vector: Array

    def __call__(self, image: Image) -> Array:
        array, matrix = np.asarray(image), self.transformation_matrix
        if matrix.shape != (array.size, array.size) or self.mean_vector.size != array.size:
            raise ValueError(
                f"a matrix of shape {matrix.shape} and a mean of shape {self.mean_vector.shape} "
                f"do not fit an image of shape {array.shape}"
            )
        return np.reshape((array.ravel() - self.mean_vector.ravel()) @ matrix, array.shape)


def get_image_size(image: Image) -> list[int]:
    """The height and the width."""
    return list(extent(image))


def get_image_num_channels(image: Image) -> int:
    return len(image.getbands()) if is_pil(image) else np.atleast_3d(as_array(image)).shape[-1]
