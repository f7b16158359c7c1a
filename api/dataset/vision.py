"""Functions for `Dataset.map` on images that are arrays already."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NoReturn

import numpy as np

from msir.dialects.diagnostics import unknown_name
from msir.dialects.dtypes import Array

__all__ = ["HWC2CHW", "Inter", "Normalize", "Rescale"]


class Inter(IntEnum):
    """The names of interpolations."""

    NEAREST = 0
    ANTIALIAS = 1
    BILINEAR = LINEAR = 2
    BICUBIC = CUBIC = 3
    AREA = 4
    PILCUBIC = 5


@dataclass
class Rescale:
    rescale: float
    shift: float

    def __call__(self, image: Any) -> Array:
        return np.asarray(np.asarray(image, np.float32) * self.rescale + self.shift, np.float32)


@dataclass
class Normalize:
    mean: Sequence[float]
    std: Sequence[float]
    is_hwc: bool = True

    def __call__(self, image: Any) -> Array:
        pixels = np.asarray(image, np.float32)
        if pixels.ndim < 3:
            channels, shape = 1, [1]
        elif self.is_hwc:
            channels, shape = pixels.shape[-1], [-1]
        else:
            channels, shape = pixels.shape[-3], [-1, 1, 1]
        if not {len(self.mean), len(self.std)} <= {1, channels}:
            raise ValueError(
                f"{len(self.mean)} means and {len(self.std)} deviations do not fit an image of shape {pixels.shape}"
            )
        mean, std = (np.array(part, np.float32).reshape(shape) for part in (self.mean, self.std))
        return (pixels - mean) / std


class HWC2CHW:
    def __call__(self, image: Any) -> Array:
        array = np.asarray(image)
        return array if array.ndim == 2 else np.moveaxis(array, -1, -3)


def __getattr__(name: str) -> NoReturn:
    raise unknown_name(__name__, name, __all__)
