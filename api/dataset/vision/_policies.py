"""Augmentation policies: transforms that choose among many operations at random."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from msir.dataset._randomness import generator
from msir.dataset.transforms._base import Transform, check_int, check_probability
from msir.dataset.transforms._composition import Compound, chain
from msir.dataset.vision._arguments import AffineMap, Fill, color
from msir.dataset.vision._backends import Image, as_array, opencv
from msir.dataset.vision._color import Posterize, Solarize
from msir.dataset.vision._enums import AutoAugmentPolicy, Inter
from msir.dataset.vision._policy_tables import POLICIES
from msir.dialects.dtypes import Array

__all__ = [
    "AutoAugment",
    "RandAugment",
    "RandomSelectSubpolicy",
    "TrivialAugmentWide",
    "UniformAugment",
]

_OPERATIONS = (
    *("Identity", "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate", "Brightness"),
    *("Color", "Contrast", "Sharpness", "Posterize", "Solarize", "AutoContrast", "Equalize"),
)


class _Limits(NamedTuple):
    """What the operations do at their greatest magnitude."""

    shear: float
    shift: tuple[float, float]
    degrees: float
    factor: float
    lost_bits: int
    threshold: int = 255
    """Solarize goes from this threshold down to 0."""


_WIDE = _Limits(0.99, (32, 32), 135, 0.99, 6)


def _standard_limits(image: Array) -> _Limits:
    return _Limits(0.3, (image.shape[1] * 150 / 331, image.shape[0] * 150 / 331), 30, 0.9, 4)


class _Policy(Transform):
    interpolation: Inter
    fill_value: Fill

    def __post_init__(self) -> None:
        self._mode, self._fill = Inter(self.interpolation), color(self.fill_value)

    def _checked(self, image: Image) -> Array:
        array = as_array(image)
        if array.dtype != np.uint8 or array.shape[2:] != (3,):
            raise ValueError(
                f"{type(self).__name__} needs a uint8 image of shape (H, W, 3), "
                f"got {array.dtype} {array.shape}"
            )
        return array

    def _apply(self, image: Array, operation: str, level: float, limits: _Limits) -> Image:
        """`level` is the magnitude, between 0 and 1. Its sign is chosen here."""
        signed = level if generator().random() < 0.5 else -level
        axis = np.array([operation.endswith("X"), operation.endswith("Y")], float)
        factor, how = 1 + signed * limits.factor, (self._mode, self._fill)
        match operation:
            case "ShearX" | "ShearY":
                shear = (axis * math.degrees(signed * limits.shear)).tolist()
                return opencv().affine(image, AffineMap(shear=shear), *how)
            case "TranslateX" | "TranslateY":
                shift = (axis * signed * limits.shift).tolist()
                return opencv().affine(image, AffineMap(shift=shift), *how)
            case "Rotate":
                degrees = signed * limits.degrees
                return opencv().rotate(image, degrees, self._mode, False, None, self._fill)
            case "Brightness":
                return opencv().brightness(image, factor)
            case "Color":
                return opencv().saturation(image, factor)
            case "Contrast":
                return opencv().contrast(image, factor)
            case "Sharpness":
                return opencv().sharpness(image, factor)
            case "Posterize":
                return Posterize(8 - round(level * limits.lost_bits))(image)
            case "Solarize":
                return Solarize(round(limits.threshold * (1 - level), 3))(image)
            case "AutoContrast":
                return opencv().auto_contrast(image, 0, [])
            case "Equalize":
                return opencv().equalize(image)
            case "Invert":
                return opencv().invert(image)
        assert operation == "Identity"
        return image


@dataclass(eq=False)
class AutoAugment(_Policy):
    """Applies one of the 25 sub-policies that were learnt on a dataset."""

    policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET
    interpolation: Inter = Inter.NEAREST
    fill_value: Fill = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._subpolicies = POLICIES[AutoAugmentPolicy(self.policy)]

    def __call__(self, image: Image) -> Image:
        image, random = self._checked(image), generator()
        limits = _standard_limits(image)._replace(threshold=256)
        for operation, prob, step in self._subpolicies[random.integers(len(self._subpolicies))]:
            if random.random() < prob:
                image = self._apply(image, operation, step / 9, limits)
        return image


@dataclass(eq=False)
class RandAugment(_Policy):
    """Applies `num_ops` operations at one magnitude."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Inter = Inter.NEAREST
    fill_value: Fill = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_int("num_ops", self.num_ops, 0)
        check_int("num_magnitude_bins", self.num_magnitude_bins, 2)
        check_int("magnitude", self.magnitude, 0, self.num_magnitude_bins - 1)

    def __call__(self, image: Image) -> Image:
        image, level = self._checked(image), self.magnitude / (self.num_magnitude_bins - 1)
        for index in generator().integers(len(_OPERATIONS), size=self.num_ops):
            image = self._apply(image, _OPERATIONS[index], level, _standard_limits(image))
        return image


@dataclass(eq=False)
class TrivialAugmentWide(_Policy):
    """Applies one operation at a random magnitude."""

    num_magnitude_bins: int = 31
    interpolation: Inter = Inter.NEAREST
    fill_value: Fill = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_int("num_magnitude_bins", self.num_magnitude_bins, 2)

    def __call__(self, image: Image) -> Image:
        random, bins = generator(), self.num_magnitude_bins
        operation = _OPERATIONS[random.integers(len(_OPERATIONS))]
        level = int(random.integers(bins)) / (bins - 1)
        return self._apply(self._checked(image), operation, level, _WIDE)


@dataclass(eq=False)
class RandomSelectSubpolicy(Transform):
    """Chooses one list of (transform, probability), and applies each with its probability."""

    policy: Sequence[Sequence[tuple[Callable[..., Any], float]]]

    def __post_init__(self) -> None:
        if not self.policy:
            raise ValueError("policy must have at least one sub-policy")
        for subpolicy in self.policy:
            for _, prob in subpolicy:
                check_probability("the probability of a transform", prob)

    def __call__(self, *values: Any) -> Any:
        random = generator()
        subpolicy = self.policy[int(random.integers(len(self.policy)))]
        return chain([step for step, prob in subpolicy if random.random() < prob], values)


@dataclass(eq=False)
class UniformAugment(Compound):
    """Chooses `num_ops` of the transforms, and applies each with probability one half."""

    num_ops: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_int("num_ops", self.num_ops, 1, len(self.transforms))

    def __call__(self, *values: Any) -> Any:
        random = generator()
        chosen = sorted(random.choice(len(self.transforms), self.num_ops, replace=False))
        return chain([self.transforms[index] for index in chosen if random.random() < 0.5], values)
