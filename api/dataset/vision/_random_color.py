"""Transforms that change the colours of an image at random."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from msir.dataset._randomness import generator
from msir.dataset.transforms._base import Transform, check_number, check_probability, check_range
from msir.dataset.vision._arguments import Range, Size, pair
from msir.dataset.vision._backends import Image, as_array, as_image, backend, pillow, require_pil
from msir.dataset.vision._color import (
    AdjustSharpness,
    AutoContrast,
    Equalize,
    Invert,
    Posterize,
    Solarize,
)

__all__ = [
    "RandomAdjustSharpness",
    "RandomAutoContrast",
    "RandomColor",
    "RandomColorAdjust",
    "RandomEqualize",
    "RandomGrayscale",
    "RandomInvert",
    "RandomLighting",
    "RandomPosterize",
    "RandomSharpness",
    "RandomSolarize",
]

# The principal components of ImageNet's RGB values, as AlexNet's lighting noise uses them.
_EIGENVALUES = np.array([55.46, 4.794, 1.148])
_EIGENVECTORS = np.array(
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
)


def _jitter(name: str, value: Range, neutral: float, low: float, high: float) -> Sequence[float]:
    """A number is the largest distance from the factor that changes nothing."""
    if not isinstance(value, Sequence):
        check_number(name, value, 0, high)
        return max(low, neutral - value), neutral + value
    check_range(name, value, low, high)
    return value


@dataclass(eq=False)
class RandomColorAdjust(Transform):
    """Changes the four properties by random factors, in a random order."""

    brightness: Range = (1, 1)
    contrast: Range = (1, 1)
    saturation: Range = (1, 1)
    hue: Range = (0, 0)

    def __post_init__(self) -> None:
        self._ranges = []
        for name in ("brightness", "contrast", "saturation", "hue"):
            neutral, low, high = (0, -0.5, 0.5) if name == "hue" else (1, 0, np.inf)
            limits = _jitter(name, getattr(self, name), neutral, low, high)
            if tuple(limits) != (neutral, neutral):
                self._ranges.append((name, limits))

    def __call__(self, image: Image) -> Image:
        image, random = as_image(image), generator()
        for index in random.permutation(len(self._ranges)):
            name, limits = self._ranges[index]
            image = getattr(backend(image), name)(image, random.uniform(*limits))
        return image


@dataclass(eq=False)
class RandomColor(Transform):
    """Scales the saturation: 0 gives grey, and 1 the image itself."""

    degrees: tuple[float, float] = (0.1, 1.9)

    def __post_init__(self) -> None:
        check_range("degrees", self.degrees)

    def __call__(self, image: Image) -> Image:
        return backend(image).saturation(as_image(image), generator().uniform(*self.degrees))


@dataclass(eq=False)
class RandomSharpness(Transform):
    degrees: tuple[float, float] = (0.1, 1.9)

    def __post_init__(self) -> None:
        check_range("degrees", self.degrees)

    def __call__(self, image: Image) -> Image:
        return backend(image).sharpness(as_image(image), generator().uniform(*self.degrees))


@dataclass(eq=False)
class RandomLighting(Transform):
    alpha: float = 0.05

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha)

    def __call__(self, image: Image) -> Image:
        offsets = _EIGENVECTORS @ (_EIGENVALUES * generator().normal(0, self.alpha, 3))
        return backend(image).add_color(as_image(image), offsets)


@dataclass(eq=False)
class RandomPosterize(Transform):
    bits: Size = (8, 8)

    def __post_init__(self) -> None:
        self._bits = pair("bits", self.bits)
        check_range("bits", self._bits, 1, 8)

    def __call__(self, image: Image) -> Image:
        return Posterize(int(generator().integers(*self._bits, endpoint=True)))(image)


@dataclass(eq=False)
class RandomSolarize(Transform):
    """Inverts the values in a random part of the range `threshold`."""

    threshold: Sequence[int] = (0, 255)

    def __post_init__(self) -> None:
        check_range("threshold", self.threshold, 0, 255)

    def __call__(self, image: Image) -> Image:
        low, high = self.threshold
        return Solarize(sorted(generator().integers(low, high + 1, 2).tolist()))(image)


@dataclass(eq=False)
class RandomGrayscale(Transform):
    prob: float = 0.1

    def __post_init__(self) -> None:
        check_probability("prob", self.prob)

    def __call__(self, image: Image) -> Image:
        channels = 1 if require_pil(image, self).mode == "L" else 3
        return pillow().grayscale(image, channels) if generator().random() < self.prob else image


class _Sometimes(Transform):
    """Applies a transform to an array with probability `prob`."""

    def __init__(self, transform: Callable[[Image], Image], prob: float) -> None:
        check_probability("prob", prob)
        self._transform, self.prob = transform, prob

    def __call__(self, image: Image) -> Image:
        array = as_array(image)
        return self._transform(array) if generator().random() < self.prob else array


class RandomAdjustSharpness(_Sometimes):
    def __init__(self, degree: float, prob: float = 0.5) -> None:
        super().__init__(AdjustSharpness(degree), prob)


class RandomAutoContrast(_Sometimes):
    def __init__(self, cutoff: float = 0.0, ignore: Size | None = None, prob: float = 0.5) -> None:
        super().__init__(AutoContrast(cutoff, ignore), prob)


class RandomEqualize(_Sometimes):
    def __init__(self, prob: float = 0.5) -> None:
        super().__init__(Equalize(), prob)


class RandomInvert(_Sometimes):
    def __init__(self, prob: float = 0.5) -> None:
        super().__init__(Invert(), prob)
