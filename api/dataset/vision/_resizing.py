"""Transforms that resize an image, or a window of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msir.dataset._randomness import generator
from msir.dataset.transforms._base import Transform, check_int, check_positive, check_range
from msir.dataset.vision._arguments import Size, Window, ints, pair
from msir.dataset.vision._backends import (
    Image,
    as_array,
    as_image,
    backend,
    columns,
    common_extent,
    extent,
    is_pil,
    opencv,
    pillow,
)
from msir.dataset.vision._codecs import Decode
from msir.dataset.vision._enums import Inter

__all__ = ["RandomCropDecodeResize", "RandomResize", "RandomResizedCrop", "Resize", "ResizedCrop"]


def _target(image: Image, size: Sequence[int]) -> tuple[int, int]:
    """A single number is the new length of the shorter side."""
    if len(size) == 2:
        return size[0], size[1]
    height, width = extent(image)
    shorter = min(height, width)
    return height * size[0] // shorter, width * size[0] // shorter


def _resized(image: Image, window: Window | None, size: tuple[int, int], mode: Inter) -> Image:
    if mode == Inter.PILCUBIC and not is_pil(image):
        return np.array(_resized(pillow().from_array(image), window, size, mode))
    if window is None:
        return backend(image).resize(image, size, mode)
    return backend(image).resized_crop(image, window, size, mode)


@dataclass(eq=False)
class Resize(Transform):
    size: Size
    interpolation: Inter = Inter.BILINEAR

    def __post_init__(self) -> None:
        self._size = ints("size", self.size, [2])
        self.interpolation = Inter(self.interpolation)

    def __call__(self, image: Image) -> Image:
        image = as_image(image)
        return _resized(image, None, _target(image, self._size), self.interpolation)


@dataclass(eq=False)
class RandomResize(Transform):
    """Resizes with an interpolation that is chosen at random."""

    size: Size

    def __post_init__(self) -> None:
        self._size = ints("size", self.size, [2])

    def __call__(self, *images: Image) -> Any:
        modes = [Inter.BILINEAR, Inter.NEAREST, Inter.BICUBIC, Inter.AREA]
        mode = modes[generator().integers(len(modes))]
        arrays = map(as_array, images)
        return columns(opencv().resize(each, _target(each, self._size), mode) for each in arrays)


@dataclass(eq=False)
class ResizedCrop(Transform):
    top: int
    left: int
    height: int
    width: int
    size: Size
    interpolation: Inter = Inter.BILINEAR

    def __post_init__(self) -> None:
        corner = pair("top and left", (self.top, self.left), 0)
        self._window = Window(*corner, *pair("height and width", (self.height, self.width)))
        self._resize = Resize(pair("size", self.size), self.interpolation)

    def __call__(self, image: Image) -> Image:
        return self._resize(opencv().crop(as_array(image), self._window))


@dataclass(eq=False)
class RandomResizedCrop(Transform):
    """Crops a random share of the area at a random aspect ratio, and resizes it.

    Several images, such as a picture and its mask, get the same window.
    """

    size: Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: Inter = Inter.BILINEAR
    max_attempts: int = 10

    def __post_init__(self) -> None:
        self._size = pair("size", self.size)
        self.interpolation = Inter(self.interpolation)
        check_range("scale", self.scale)
        check_range("ratio", self.ratio)
        check_positive("ratio", self.ratio[0])
        check_int("max_attempts", self.max_attempts)

    def _window(self, height: int, width: int) -> Window:
        random = generator()
        low, high = self.ratio
        for _ in range(self.max_attempts):
            area = height * width * random.uniform(*self.scale)
            ratio = low * (high / low) ** random.random()
            rows, cols = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < rows <= height and 0 < cols <= width:
                top, left = random.integers(height - rows + 1), random.integers(width - cols + 1)
                return Window(int(top), int(left), rows, cols)
        # No attempt fitted, so take the largest central window whose ratio is in range.
        rows = max(1, min(height, round(width / low)))
        cols = max(1, min(width, round(height * high)))
        return Window((height - rows) // 2, (width - cols) // 2, rows, cols)

    def _apply(self, image: Image, window: Window) -> Image:
        return _resized(as_image(image), window, self._size, self.interpolation)

    def __call__(self, *images: Image) -> Any:
        window = self._window(*common_extent(images))
        return columns(self._apply(image, window) for image in images)


class RandomCropDecodeResize(RandomResizedCrop):
    """`Decode`, then `RandomResizedCrop`."""

    def __call__(self, *files: Any) -> Any:
        return super().__call__(*map(Decode(), files))
