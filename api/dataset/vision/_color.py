"""Transforms that change the colours of an image by a fixed amount."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msir.dataset.transforms._base import Transform, check_int, check_number, check_range
from msir.dataset.vision._arguments import Range, Size, pair
from msir.dataset.vision._backends import (
    Image,
    as_array,
    as_image,
    backend,
    opencv,
    pillow,
    require_pil,
)
from msir.dataset.vision._enums import ConvertMode
from msir.dialects.dtypes import Array

__all__ = [
    "AdjustBrightness",
    "AdjustContrast",
    "AdjustGamma",
    "AdjustHue",
    "AdjustSaturation",
    "AdjustSharpness",
    "AutoContrast",
    "ConvertColor",
    "Equalize",
    "GaussianBlur",
    "Grayscale",
    "HsvToRgb",
    "Invert",
    "Posterize",
    "RgbToHsv",
    "Solarize",
]

_LEVELS = np.arange(256)


@dataclass(eq=False)
class AdjustBrightness(Transform):
    brightness_factor: float

    def __post_init__(self) -> None:
        check_number("brightness_factor", self.brightness_factor)

    def __call__(self, image: Image) -> Image:
        return backend(image).brightness(as_image(image), self.brightness_factor)


@dataclass(eq=False)
class AdjustContrast(Transform):
    contrast_factor: float

    def __post_init__(self) -> None:
        check_number("contrast_factor", self.contrast_factor)

    def __call__(self, image: Image) -> Image:
        return backend(image).contrast(as_image(image), self.contrast_factor)


@dataclass(eq=False)
class AdjustSaturation(Transform):
    saturation_factor: float

    def __post_init__(self) -> None:
        check_number("saturation_factor", self.saturation_factor)

    def __call__(self, image: Image) -> Image:
        return backend(image).saturation(as_image(image), self.saturation_factor)


@dataclass(eq=False)
class AdjustHue(Transform):
    """Turns the hue by this fraction of the colour wheel."""

    hue_factor: float

    def __post_init__(self) -> None:
        check_number("hue_factor", self.hue_factor, -0.5, 0.5)

    def __call__(self, image: Image) -> Image:
        return backend(image).hue(as_image(image), self.hue_factor)


@dataclass(eq=False)
class AdjustSharpness(Transform):
    sharpness_factor: float

    def __post_init__(self) -> None:
        check_number("sharpness_factor", self.sharpness_factor)

    def __call__(self, image: Image) -> Image:
        return opencv().sharpness(as_array(image), self.sharpness_factor)


@dataclass(eq=False)
class AdjustGamma(Transform):
    gamma: float
    gain: float = 1

    def __post_init__(self) -> None:
        check_number("gamma", self.gamma)

    def __call__(self, image: Image) -> Image:
        return backend(image).gamma(as_image(image), self.gamma, self.gain)


@dataclass(eq=False)
class AutoContrast(Transform):
    """Stretches each channel's histogram, without `cutoff` percent at each end."""

    cutoff: float = 0.0
    ignore: int | Sequence[int] | None = None

    def __post_init__(self) -> None:
        check_number("cutoff", self.cutoff, 0, 50)
        self._ignore = [] if self.ignore is None else np.ravel(self.ignore).tolist()
        for level in self._ignore:
            check_int("ignore", level, 0, 255)

    def __call__(self, image: Image) -> Image:
        return backend(image).auto_contrast(as_image(image), self.cutoff, self._ignore)


class Equalize(Transform):
    def __call__(self, image: Image) -> Image:
        return backend(image).equalize(as_image(image))


class Invert(Transform):
    def __call__(self, image: Image) -> Image:
        return backend(image).invert(as_image(image))


@dataclass(eq=False)
class Posterize(Transform):
    """Keeps the highest `bits` bits of each value."""

    bits: int

    def __post_init__(self) -> None:
        check_int("bits", self.bits, 0, 8)

    def __call__(self, image: Image) -> Image:
        return opencv().look_up(as_array(image), _LEVELS & -(256 >> self.bits))


@dataclass(eq=False)
class Solarize(Transform):
    """Inverts the values in the range `threshold`, or those from a single threshold upwards."""

    threshold: Range

    def __post_init__(self) -> None:
        threshold = self.threshold
        limits = threshold if isinstance(threshold, Sequence) else (threshold, threshold)
        check_range("threshold", limits, 0, 255)
        low, high = limits
        inverted = (low <= _LEVELS) & ((high >= _LEVELS) | (low == high))
        self._table = np.where(inverted, 255 - _LEVELS, _LEVELS)

    def __call__(self, image: Image) -> Image:
        return opencv().look_up(as_array(image), self._table)


@dataclass(eq=False)
class GaussianBlur(Transform):
    """Pairs are in the order (x, y). Without `sigma`, it follows from the kernel's width."""

    kernel_size: Size
    sigma: Range | None = None

    def __post_init__(self) -> None:
        self._kernel = pair("kernel_size", self.kernel_size)
        if not all(side % 2 for side in self._kernel):
            raise ValueError(f"kernel_size must be odd, got {self.kernel_size!r}")
        sigmas = np.broadcast_to(self.sigma or 0, 2).tolist()
        for sigma in sigmas:
            check_number("sigma", sigma)
        along_x = sigmas[0] or self._kernel[0] * 0.15 + 0.35
        self._sigma = along_x, sigmas[1] or along_x

    def __call__(self, image: Image) -> Image:
        return opencv().blur(as_array(image), self._kernel, self._sigma)


@dataclass(eq=False)
class ConvertColor(Transform):
    convert_mode: ConvertMode

    def __call__(self, image: Image) -> Image:
        return opencv().convert_color(as_array(image), ConvertMode(self.convert_mode))


@dataclass(eq=False)
class Grayscale(Transform):
    num_output_channels: int = 1

    def __post_init__(self) -> None:
        if self.num_output_channels not in (1, 3):
            raise ValueError(f"num_output_channels must be 1 or 3, got {self.num_output_channels}")

    def __call__(self, image: Image) -> Image:
        return pillow().grayscale(require_pil(image, self), self.num_output_channels)


@dataclass(eq=False)
class _ColorSpace(Transform):
    is_hwc: bool = False

    @property
    def _axis(self) -> int:
        return -1 if self.is_hwc else -3

    def _planes(self, image: Any) -> Array:
        array = as_array(image)
        if array.ndim < 3 or array.shape[self._axis] != 3:
            raise ValueError(f"expected 3 channels with is_hwc={self.is_hwc}, got {array.shape}")
        return np.moveaxis(array, self._axis, 0).astype(np.float64)


class RgbToHsv(_ColorSpace):
    """Both sides have values between 0 and 1."""

    def __call__(self, image: Any) -> Array:
        red, green, blue = planes = self._planes(image)
        value, chroma = planes.max(0), np.ptp(planes, 0)
        sixths = np.select(
            [value == red, value == green],
            [green - blue, blue - red + 2 * chroma],
            red - green + 4 * chroma,
        )
        hue = sixths / np.where(chroma, chroma, 1) / 6 % 1
        return np.stack([hue, chroma / np.where(value, value, 1), value], self._axis)


class HsvToRgb(_ColorSpace):
    """Both sides have values between 0 and 1."""

    def __call__(self, image: Any) -> Array:
        hue, saturation, value = self._planes(image)
        sectors = [(offset + hue * 6) % 6 for offset in (5, 3, 1)]
        dimming = [np.clip(np.minimum(sector, 4 - sector), 0, 1) for sector in sectors]
        return np.stack([value * (1 - saturation * amount) for amount in dimming], self._axis)
