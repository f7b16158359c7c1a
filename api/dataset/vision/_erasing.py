"""Transforms that overwrite a rectangle of an image."""

import math
from dataclasses import dataclass

import numpy as np

from msir.dataset._randomness import generator
from msir.dataset.transforms._base import (
    Transform,
    check_int,
    check_positive,
    check_probability,
    check_range,
)
from msir.dataset.vision._arguments import Range, pair
from msir.dataset.vision._backends import Image, as_array
from msir.dialects.dtypes import Array

__all__ = ["CutOut", "Erase", "RandomErasing"]


def _writable(array: Array, inplace: bool) -> Array:
    return array if inplace and array.flags.writeable else array.copy()


@dataclass(eq=False)
class Erase(Transform):
    """For an image of shape (H, W, C). `value` is one number, or one for each channel."""

    top: int
    left: int
    height: int
    width: int
    value: Range = 0.0
    inplace: bool = False

    def __post_init__(self) -> None:
        pair("top and left", (self.top, self.left), 0)
        pair("height and width", (self.height, self.width))

    def __call__(self, image: Image) -> Array:
        array = _writable(as_array(image), self.inplace)
        if self.height > array.shape[0] or self.width > array.shape[1]:
            raise ValueError(
                f"cannot erase {self.height}x{self.width} from the shape {array.shape}"
            )
        array[self.top : self.top + self.height, self.left : self.left + self.width] = self.value
        return array


@dataclass(eq=False)
class CutOut(Transform):
    """Zeroes squares at random places. A square may reach over the edge."""

    length: int
    num_patches: int = 1
    is_hwc: bool = True

    def __post_init__(self) -> None:
        check_int("length", self.length)
        check_int("num_patches", self.num_patches)

    def __call__(self, image: Image) -> Array:
        array = as_array(image).copy()
        grid = array if self.is_hwc or array.ndim == 2 else np.moveaxis(array, 0, -1)
        height, width = grid.shape[:2]
        if self.length > min(height, width):
            raise ValueError(
                f"a square of {self.length} does not fit the shape {array.shape} "
                f"with is_hwc={self.is_hwc}"
            )
        limits = [height + self.length, width + self.length]
        for bottom, right in generator().integers(0, limits, (self.num_patches, 2), endpoint=True):
            grid[max(0, bottom - self.length) : bottom, max(0, right - self.length) : right] = 0
        return array


@dataclass(eq=False)
class RandomErasing(Transform):
    """For an array of shape (C, H, W). The value 'random' is standard normal noise."""

    prob: float = 0.5
    scale: tuple[float, float] = (0.02, 0.33)
    ratio: tuple[float, float] = (0.3, 3.3)
    value: Range | str = 0
    inplace: bool = False
    max_attempts: int = 10

    def __post_init__(self) -> None:
        check_probability("prob", self.prob)
        check_range("scale", self.scale)
        check_range("ratio", self.ratio)
        check_positive("ratio", self.ratio[0])
        check_int("max_attempts", self.max_attempts)
        if isinstance(self.value, str) and self.value != "random":
            raise ValueError(f"value must be numbers or 'random', got {self.value!r}")

    def __call__(self, image: Array) -> Array:
        if not isinstance(image, np.ndarray) or image.ndim != 3:
            raise TypeError("RandomErasing needs an array of shape (C, H, W); put ToTensor first")
        random = generator()
        if random.random() >= self.prob:
            return image
        _, height, width = image.shape
        for _ in range(self.max_attempts):
            area, ratio = height * width * random.uniform(*self.scale), random.uniform(*self.ratio)
            cols = round(math.sqrt(area * ratio))
            rows = round(cols / ratio)
            if rows < height and cols < width:
                top, left = random.integers(height - rows + 1), random.integers(width - cols + 1)
                image = _writable(image, self.inplace)
                patch = image[:, top : top + rows, left : left + cols]
                if isinstance(self.value, str):
                    patch[...] = random.standard_normal(patch.shape, np.float32)
                else:
                    patch[...] = np.reshape(self.value, (-1, 1, 1))
                break
        return image
