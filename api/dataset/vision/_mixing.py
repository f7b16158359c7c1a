"""Transforms of a batch that mix its images, and their one-hot labels to the same degree."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from msir.dataset._randomness import generator
from msir.dataset.transforms._base import Transform, check_int, check_positive, check_probability
from msir.dataset.vision._enums import ImageBatchFormat
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Array

__all__ = ["CutMixBatch", "MixUp", "MixUpBatch"]


def _checked(images: Any, labels: Any) -> tuple[Array, Array]:
    images, labels = np.asarray(images), np.asarray(labels)
    if images.ndim != 4 or labels.ndim not in (2, 3) or len(images) != len(labels):
        raise ValueError(
            "expected a batch of images and one of one-hot labels, "
            f"got shapes {images.shape} and {labels.shape}; put OneHot and batch first"
        )
    return images, labels


def _blend(batch: Array, partners: Array, weights: Any) -> Array:
    """`weights` is the share that each element keeps: one number, or one for each element."""
    weights = np.reshape(weights, [-1] + [1] * (batch.ndim - 1))
    return np.asarray(weights * batch + (1 - weights) * batch[partners])


@dataclass(eq=False)
class MixUpBatch(Transform):
    """Blends the batch with a permutation of itself, with one weight from Beta(alpha, alpha)."""

    alpha: float = 1.0

    def __post_init__(self) -> None:
        check_positive("alpha", self.alpha)

    def __call__(self, images: Any, labels: Any) -> tuple[Array, Array]:
        images, labels = _checked(images, labels)
        random = generator()
        mix = random.permutation(len(images)), np.float32(random.beta(self.alpha, self.alpha))
        return (
            _blend(images, *mix).astype(images.dtype, copy=False),
            _blend(labels.astype(np.float32), *mix),
        )


@dataclass(eq=False)
class MixUp(Transform):
    """Blends each image with the next in the batch, with a weight of its own."""

    batch_size: int
    alpha: float
    is_single: bool = True

    def __post_init__(self) -> None:
        check_int("batch_size", self.batch_size)
        check_positive("alpha", self.alpha)
        if not self.is_single:
            raise refusal(
                NotImplementedError("msir does not support MixUp(is_single=False)"),
                "workers map batches in any order, so there is no previous batch to mix with",
            )

    def __call__(self, images: Any, labels: Any) -> tuple[Array, Array]:
        images, labels = _checked(images, labels)
        if len(images) != self.batch_size:
            raise ValueError(f"batch_size is {self.batch_size}, but got {len(images)} images")
        partners = np.roll(np.arange(self.batch_size), -1)
        weights = generator().beta(self.alpha, self.alpha, self.batch_size)
        return _blend(images, partners, weights), _blend(labels, partners, weights)


@dataclass(eq=False)
class CutMixBatch(Transform):
    """With probability `prob`, gives each image a rectangle of another one."""

    image_batch_format: ImageBatchFormat
    alpha: float = 1.0
    prob: float = 1.0

    def __post_init__(self) -> None:
        self.image_batch_format = ImageBatchFormat(self.image_batch_format)
        check_positive("alpha", self.alpha)
        check_probability("prob", self.prob)

    def _channels_last(self, batch: Array) -> Array:
        is_planar = self.image_batch_format == ImageBatchFormat.NCHW
        return np.moveaxis(batch, 1, -1) if is_planar else batch

    def __call__(self, images: Any, labels: Any) -> tuple[Array, Array]:
        images, labels = _checked(images, labels)
        random, mixed = generator(), images.copy()
        source, target = self._channels_last(images), self._channels_last(mixed)
        count, height, width, channels = source.shape
        if channels not in (1, 3):
            raise ValueError(f"the shape {images.shape} is not {self.image_batch_format.name}")
        partners, kept = random.permutation(count), np.ones(count, np.float32)
        for index in np.flatnonzero(random.random(count) < self.prob):
            side = math.sqrt(1 - random.beta(self.alpha, self.alpha))
            window = _span(height, side, random), _span(width, side, random)
            patch = source[partners[index]][window]
            target[index][window] = patch
            kept[index] = 1 - patch.size / source[index].size
        return mixed, _blend(labels.astype(np.float32), partners, kept)


def _span(extent: int, share: float, random: np.random.Generator) -> slice:
    center, reach = random.integers(extent + 1), int(extent * share) // 2
    return slice(max(0, center - reach), center + reach)
