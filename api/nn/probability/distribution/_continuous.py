"""Distributions of real numbers."""

from math import e, inf, log, pi, sqrt
from typing import Any

import numpy as np

from msir import ops
from msir.dialects.dtypes import F32, DType, Shape
from msir.nn.probability.distribution._base import Distribution
from msir.ops.function._random import gumbel
from msir.runtime.tensor import Tensor


class Normal(Distribution):
    _keywords = ("mean", "sd")

    def __init__(
        self,
        mean: Any = None,
        sd: Any = None,
        seed: int | None = None,
        dtype: DType = F32,
        name: str = "Normal",
    ) -> None:
        super().__init__(seed, dtype, name, mean, sd)
        if self._second is not None:
            self._require(self._second > 0, "a positive sd")

    def _log_prob(self, x: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
        return -ops.square((x - mean) / sd) / 2 - ops.log(sd) - log(2 * pi) / 2

    def _cdf(self, x: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
        return ops.erfc((mean - x) / (sd * sqrt(2))) / 2

    def _mean(self, mean: Tensor, sd: Tensor) -> Tensor:
        return mean

    _mode = _mean

    def _var(self, mean: Tensor, sd: Tensor) -> Tensor:
        return sd * sd

    def _entropy(self, mean: Tensor, sd: Tensor) -> Tensor:
        return ops.log(sd) + log(2 * pi * e) / 2

    def _kl_loss(self, mean_b: Tensor, sd_b: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
        ratio = ops.log(sd) - ops.log(sd_b)
        return (ops.square((mean - mean_b) / sd_b) + ops.expm1(2 * ratio)) / 2 - ratio

    def _sample(self, shape: Shape, mean: Tensor, sd: Tensor) -> Tensor:
        return mean + sd * ops.randn(shape + mean.shape, seed=self.seed)


class Uniform(Distribution):
    _keywords = ("low", "high")

    def __init__(
        self,
        low: Any = None,
        high: Any = None,
        seed: int | None = None,
        dtype: DType = F32,
        name: str = "Uniform",
    ) -> None:
        super().__init__(seed, dtype, name, low, high)
        if self._first is not None and self._second is not None:
            self._require(self._first < self._second, "low < high")

    def _log_prob(self, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return ops.where((x < low) | (x > high), -inf, -ops.log(high - low))

    def _cdf(self, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return ops.clamp((x - low) / (high - low), 0, 1)

    def _mean(self, low: Tensor, high: Tensor) -> Tensor:
        return (low + high) / 2

    def _mode(self, low: Tensor, high: Tensor) -> Tensor:
        raise NotImplementedError("a Uniform has no single mode")

    def _var(self, low: Tensor, high: Tensor) -> Tensor:
        return ops.square(high - low) / 12

    def _entropy(self, low: Tensor, high: Tensor) -> Tensor:
        return ops.log(high - low)

    def _kl_loss(self, low_b: Tensor, high_b: Tensor, low: Tensor, high: Tensor) -> Tensor:
        is_covered = (low_b <= low) & (high <= high_b)
        return ops.where(is_covered, ops.log((high_b - low_b) / (high - low)), inf)

    def _sample(self, shape: Shape, low: Tensor, high: Tensor) -> Tensor:
        return low + (high - low) * ops.rand(shape + low.shape, seed=self.seed)


class Gumbel(Distribution):
    _keywords = ("loc", "scale")

    def __init__(
        self, loc: Any, scale: Any, seed: int | None = 0, dtype: DType = F32, name: str = "Gumbel"
    ) -> None:
        super().__init__(seed, dtype, name, loc, scale)
        self._require(self._own((), {})[1] > 0, "a positive scale")

    def _log_prob(self, x: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
        z = (x - loc) / scale
        return -z - ops.exp(-z) - ops.log(scale)

    def _cdf(self, x: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
        return ops.exp(-ops.exp((loc - x) / scale))

    def _mean(self, loc: Tensor, scale: Tensor) -> Tensor:
        return loc + scale * np.euler_gamma

    def _mode(self, loc: Tensor, scale: Tensor) -> Tensor:
        return loc

    def _var(self, loc: Tensor, scale: Tensor) -> Tensor:
        return ops.square(scale * pi) / 6

    def _entropy(self, loc: Tensor, scale: Tensor) -> Tensor:
        return ops.log(scale) + (1 + np.euler_gamma)

    def _kl_loss(self, *parameters: Tensor) -> Tensor:
        raise NotImplementedError("the divergence of Gumbels needs lgamma, which msir lacks")

    def _sample(self, shape: Shape, loc: Tensor, scale: Tensor) -> Tensor:
        return loc + scale * gumbel(shape + loc.shape, self.seed)
