"""Transforms that move pixels: flips, rotations, and affine and perspective maps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from msir.dataset._randomness import generator
from msir.dataset.transforms._base import (
    Transform,
    check_number,
    check_positive,
    check_probability,
    check_range,
)
from msir.dataset.vision._arguments import AffineMap, Fill, Range, color, symmetric_range
from msir.dataset.vision._backends import (
    Image,
    as_array,
    as_image,
    backend,
    columns,
    extent,
    is_pil,
    opencv,
    pillow,
    require_pil,
)
from msir.dataset.vision._enums import Inter
from msir.dialects.dtypes import Array

__all__ = [
    "Affine",
    "HorizontalFlip",
    "Perspective",
    "RandomAffine",
    "RandomHorizontalFlip",
    "RandomPerspective",
    "RandomRotation",
    "RandomVerticalFlip",
    "Rotate",
    "VerticalFlip",
]


class HorizontalFlip(Transform):
    def __call__(self, image: Image) -> Image:
        return opencv().flip(as_array(image), True)


class VerticalFlip(Transform):
    def __call__(self, image: Image) -> Image:
        return opencv().flip(as_array(image), False)


@dataclass(eq=False)
class RandomFlip(Transform):
    """Several images, such as a picture and its mask, are flipped together."""

    horizontally: ClassVar[bool]
    prob: float = 0.5

    def __post_init__(self) -> None:
        check_probability("prob", self.prob)

    def __call__(self, *images: Image) -> Any:
        checked = map(as_image, images)
        if generator().random() >= self.prob:
            return columns(checked)
        return columns(backend(image).flip(image, self.horizontally) for image in checked)


class RandomHorizontalFlip(RandomFlip):
    horizontally = True


class RandomVerticalFlip(RandomFlip):
    horizontally = False


@dataclass(eq=False)
class Rotate(Transform):
    """Rotates anticlockwise about `center` (x, y), by default the middle of the image."""

    degrees: float
    resample: Inter = Inter.NEAREST
    expand: bool = False
    center: tuple[float, float] | None = None
    fill_value: Fill = 0

    def __post_init__(self) -> None:
        check_number("degrees", self.degrees, -math.inf)
        self._how = Inter(self.resample), self.expand, self.center, color(self.fill_value)

    def __call__(self, image: Image) -> Image:
        return opencv().rotate(as_array(image), self.degrees, *self._how)


@dataclass(eq=False)
class RandomRotation(Transform):
    degrees: Range
    resample: Inter = Inter.NEAREST
    expand: bool = False
    center: tuple[float, float] | None = None
    fill_value: Fill = 0

    def __post_init__(self) -> None:
        self._degrees = symmetric_range("degrees", self.degrees)
        self._how = Inter(self.resample), self.expand, self.center, color(self.fill_value)

    def __call__(self, image: Image) -> Image:
        degrees = generator().uniform(*self._degrees)
        return backend(image).rotate(as_image(image), degrees, *self._how)


@dataclass(eq=False)
class Affine(Transform):
    """`translate` is in fractions of the width and the height, and `shear` is in degrees."""

    degrees: float
    translate: Sequence[float]
    scale: float
    shear: Range
    resample: Inter = Inter.NEAREST
    fill_value: Fill = 0

    def __post_init__(self) -> None:
        check_number("degrees", self.degrees, -180, 180)
        check_positive("scale", self.scale)
        if len(self.translate) != 2:
            raise ValueError(f"translate must be a pair (x, y), got {self.translate!r}")
        for fraction in self.translate:
            check_number("translate", fraction, -1, 1)
        shear = self.shear if isinstance(self.shear, Sequence) else (self.shear, 0)
        self._map = AffineMap(self.degrees, self.scale, shear)
        self._how = Inter(self.resample), color(self.fill_value)

    def __call__(self, image: Image) -> Image:
        shift = np.multiply(self.translate, extent(image)[::-1])
        return opencv().affine(
            as_array(image), self._map._replace(shift=shift.tolist()), *self._how
        )


def _ranges_of_axes(name: str, value: Range | None) -> list[tuple[float, float]]:
    """From (x_min, x_max, y_min, y_max), or from a range for x alone."""
    if isinstance(value, Sequence) and len(value) == 4:
        return [symmetric_range(name, value[:2]), symmetric_range(name, value[2:])]
    return [symmetric_range(name, value or 0), (0, 0)]


@dataclass(eq=False)
class RandomAffine(Transform):
    degrees: Range
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Range | None = None
    resample: Inter = Inter.NEAREST
    fill_value: Fill = 0

    def __post_init__(self) -> None:
        self._degrees = symmetric_range("degrees", self.degrees)
        self._scale = self.scale or (1, 1)
        check_range("scale", self._scale)
        check_positive("scale", self._scale[1])
        self._translate = self.translate or (0, 0)
        if len(self._translate) not in (2, 4):
            raise ValueError(f"translate must have 2 or 4 numbers, got {self.translate!r}")
        for fraction in self._translate:
            check_number("translate", fraction, -1, 1)
        self._shear = _ranges_of_axes("shear", self.shear)
        self._how = Inter(self.resample), color(self.fill_value)

    def _shift(self, image: Image) -> Array:
        uniform, size = generator().uniform, extent(image)[::-1]
        if is_pil(image):
            # For a PIL image MindSpore reads `translate` as the largest shifts along x and y.
            return np.asarray(np.round(uniform(-1, 1, 2) * self._translate[:2] * size))
        ranges = _ranges_of_axes("translate", self._translate)
        return np.array([uniform(*limits) * side for limits, side in zip(ranges, size)])

    def __call__(self, image: Image) -> Image:
        uniform = generator().uniform
        shear = [uniform(*limits) for limits in self._shear]
        shift = self._shift(image).tolist()
        chosen = AffineMap(uniform(*self._degrees), uniform(*self._scale), shear, shift)
        return backend(image).affine(as_image(image), chosen, *self._how)


@dataclass(eq=False)
class Perspective(Transform):
    """Moves four points (x, y) to four others."""

    start_points: Sequence[Sequence[int]]
    end_points: Sequence[Sequence[int]]
    interpolation: Inter = Inter.BILINEAR

    def __post_init__(self) -> None:
        for points in (self.start_points, self.end_points):
            if np.shape(points) != (4, 2):
                raise ValueError(f"expected four points (x, y), got {points!r}")
        self.interpolation = Inter(self.interpolation)

    def __call__(self, image: Image) -> Image:
        points = self.start_points, self.end_points
        return backend(image).perspective(as_image(image), *points, self.interpolation)


@dataclass(eq=False)
class RandomPerspective(Transform):
    """Moves each corner of a PIL image inwards, by up to `distortion_scale` of half its size."""

    distortion_scale: float = 0.5
    prob: float = 0.5
    interpolation: Inter = Inter.BICUBIC

    def __post_init__(self) -> None:
        check_probability("distortion_scale", self.distortion_scale)
        check_probability("prob", self.prob)
        self.interpolation = Inter(self.interpolation)

    def __call__(self, image: Image) -> Image:
        size, random = np.array(require_pil(image, self).size), generator()
        if random.random() >= self.prob:
            return image
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        reach = (size / 2 * self.distortion_scale).astype(int)
        start = corners * (size - 1)
        end = start + (1 - 2 * corners) * random.integers(reach + 1, size=(4, 2))
        return pillow().perspective(image, start, end, self.interpolation)
