"""Distributions of classes. A probability is kept a little away from 0 and 1 under a logarithm."""

from math import nan
from typing import Any

from msir import ops
from msir.dialects.dtypes import I32, DType, Shape
from msir.nn.probability.distribution._base import Distribution
from msir.ops.function._random import gumbel
from msir.runtime.functions.creation import iota
from msir.runtime.tensor import Tensor

_LEAST = 2.0**-23


def _log(probs: Tensor) -> Tensor:
    return ops.log(ops.clamp(probs, _LEAST, 1 - _LEAST))


class Bernoulli(Distribution):
    _keywords = ("probs1",)

    def __init__(
        self,
        probs: Any = None,
        seed: int | None = None,
        dtype: DType = I32,
        name: str = "Bernoulli",
    ) -> None:
        super().__init__(seed, dtype, name, probs)
        if self._first is not None:
            self._require((self._first > 0) & (self._first < 1), "probs between 0 and 1")

    @property
    def probs(self) -> Tensor | None:
        return self._first

    def _log_prob(self, x: Tensor, p: Tensor) -> Tensor:
        return x * _log(p) + (1 - x) * _log(1 - p)

    def _cdf(self, x: Tensor, p: Tensor) -> Tensor:
        return ops.where(x < 0, 0, ops.where(x < 1, 1 - p, 1))

    def _mean(self, p: Tensor) -> Tensor:
        return p

    def _mode(self, p: Tensor) -> Tensor:
        return (p > 0.5).astype(self.dtype)

    def _var(self, p: Tensor) -> Tensor:
        return p * (1 - p)

    def _entropy(self, p: Tensor) -> Tensor:
        return -self._log_prob(p, p)

    def _kl_loss(self, other: Tensor, p: Tensor) -> Tensor:
        return self._log_prob(p, p) - self._log_prob(p, other)

    def _sample(self, shape: Shape, p: Tensor) -> Tensor:
        return ops.rand(shape + p.shape, seed=self.seed) < p


class Categorical(Distribution):
    """The last axis of `probs` runs over the classes."""

    _keywords = ("probs",)

    def __init__(
        self,
        probs: Any = None,
        seed: int | None = None,
        dtype: DType = I32,
        name: str = "Categorical",
    ) -> None:
        super().__init__(seed, dtype, name, probs)
        if self._first is not None:
            adds_up = (abs(self._first.sum(-1) - 1) < 1e-3).all()
            self._require((self._first >= 0).all() & adds_up, "probs that add up to 1")

    @property
    def probs(self) -> Tensor | None:
        return self._first

    def _log_prob(self, x: Tensor, p: Tensor) -> Tensor:
        is_chosen = ops.floor(x)[..., None] == iota(p.shape[-1])
        return ops.where(is_chosen.any(-1), ops.where(is_chosen, _log(p), 0).sum(-1), nan)

    def _cdf(self, x: Tensor, p: Tensor) -> Tensor:
        return ops.where(x[..., None] >= iota(p.shape[-1]), p, 0).sum(-1)

    def _mean(self, p: Tensor) -> Tensor:
        return (p * iota(p.shape[-1])).sum(-1, keepdims=True)

    def _mode(self, p: Tensor) -> Tensor:
        return p.argmax(-1).astype(self.dtype)

    def _var(self, p: Tensor) -> Tensor:
        return (p * ops.square(iota(p.shape[-1]) - self._mean(p))).sum(-1, keepdims=True)

    def _entropy(self, p: Tensor) -> Tensor:
        return -(p * _log(p)).sum(-1)

    def _kl_loss(self, other: Tensor, p: Tensor) -> Tensor:
        return (p * (_log(p) - _log(other))).sum(-1)

    def _sample(self, shape: Shape, p: Tensor) -> Tensor:
        return (ops.log(p) + gumbel(shape + p.shape, self.seed)).argmax(-1)
