"""Transforms of an image together with its bounding boxes.

A box is a row (x, y, width, height, ...). The columns after the fourth are passed on.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from msir.dataset._randomness import generator
from msir.dataset.transforms._base import Transform, check_probability
from msir.dataset.vision._arguments import Window
from msir.dataset.vision._backends import Image, as_array, extent, opencv
from msir.dataset.vision._cropping import RandomCrop
from msir.dataset.vision._enums import Inter
from msir.dataset.vision._resizing import RandomResize, RandomResizedCrop, Resize
from msir.dataset.vision._warping import RandomFlip
from msir.dialects.dtypes import Array

__all__ = [
    "BoundingBoxAugment",
    "RandomCropWithBBox",
    "RandomHorizontalFlipWithBBox",
    "RandomResizeWithBBox",
    "RandomResizedCropWithBBox",
    "RandomVerticalFlipWithBBox",
    "ResizeWithBBox",
]


def _checked(columns: tuple[Any, ...]) -> tuple[Array, Array]:
    """The image, and a copy of the boxes."""
    if len(columns) != 2:
        raise TypeError(f"expected two columns, the image and its boxes, got {len(columns)}")
    image, boxes = as_array(columns[0]), np.array(columns[1], np.float32)
    if boxes.ndim != 2 or boxes.shape[1] < 4:
        raise ValueError(f"boxes must have the shape (N, 4) or more columns, got {boxes.shape}")
    ends = boxes[:, :2] + boxes[:, 2:4]
    outside = (boxes[:, :4] < 0).any(1) | (ends > extent(image)[::-1]).any(1)
    if outside.any():
        raise ValueError(
            f"the box (x, y, width, height) = {boxes[outside][0, :4].tolist()} "
            f"is not inside an image of size {extent(image)}"
        )
    return image, boxes


def _scaled(boxes: Array, old: tuple[int, int], new: tuple[int, int]) -> Array:
    boxes[:, :4] *= np.tile(np.divide(new, old, dtype=np.float32)[::-1], 2)
    return boxes


def _cropped(boxes: Array, window: Window) -> Array:
    """Clip the boxes to the window, and drop those that lie outside it."""
    starts = boxes[:, :2] - (window.left, window.top)
    size = window.width, window.height
    ends = np.minimum(starts + boxes[:, 2:4], size)
    boxes[:, :2] = np.maximum(starts, 0)
    boxes[:, 2:4] = ends - boxes[:, :2]
    return np.asarray(boxes[((ends >= 0) & (starts < size)).all(1)])


class ResizeWithBBox(Resize):
    def __call__(self, *columns: Any) -> tuple[Array, Array]:
        image, boxes = _checked(columns)
        resized = super().__call__(image)
        return resized, _scaled(boxes, extent(image), extent(resized))


class RandomResizeWithBBox(RandomResize):
    def __call__(self, *columns: Any) -> tuple[Array, Array]:
        image, boxes = _checked(columns)
        resized = super().__call__(image)
        return resized, _scaled(boxes, extent(image), extent(resized))


class RandomCropWithBBox(RandomCrop):
    def __call__(self, *columns: Any) -> tuple[Array, Array]:
        image, boxes = _checked(columns)
        padding, window = self._plan(*extent(image))
        boxes[:, :2] += (padding.left, padding.top)
        return self._apply(image, padding, window), _cropped(boxes, window)


class RandomResizedCropWithBBox(RandomResizedCrop):
    def __call__(self, *columns: Any) -> tuple[Array, Array]:
        image, boxes = _checked(columns)
        window = self._window(*extent(image))
        boxes = _scaled(_cropped(boxes, window), (window.height, window.width), self._size)
        return self._apply(image, window), boxes


class _RandomFlipWithBBox(RandomFlip):
    def __call__(self, *columns: Any) -> tuple[Array, Array]:
        image, boxes = _checked(columns)
        if generator().random() >= self.prob:
            return image, boxes
        axis = 0 if self.horizontally else 1
        boxes[:, axis] = extent(image)[1 - axis] - boxes[:, axis] - boxes[:, axis + 2]
        return opencv().flip(image, self.horizontally), boxes


class RandomHorizontalFlipWithBBox(_RandomFlipWithBBox):
    horizontally = True


class RandomVerticalFlipWithBBox(_RandomFlipWithBBox):
    horizontally = False


@dataclass(eq=False)
class BoundingBoxAugment(Transform):
    """Applies `transform` to the inside of each box, with probability `ratio`."""

    transform: Callable[[Image], Image]
    ratio: float = 0.3

    def __post_init__(self) -> None:
        check_probability("ratio", self.ratio)

    def __call__(self, *columns: Any) -> tuple[Array, Array]:
        image, boxes = _checked(columns)
        image = image.copy()
        for x, y, width, height in boxes[:, :4].astype(int).tolist():
            if width and height and generator().random() < self.ratio:
                inside = image[y : y + height, x : x + width]
                patch = as_array(self.transform(inside))
                inside[...] = opencv().resize(patch, (height, width), Inter.BILINEAR)
        return image, boxes
