"""The logarithm of the gamma function and its derivatives, which distributions need."""

import math
from collections.abc import Sequence
from functools import reduce

from msir.dialects import dtypes as t
from msir.lowering.importers.core.rules import chosen
from msir.lowering.importers.torch.table import rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.tensor import Tensor

_SHIFT = 10
"""From here on, the asymptotic series below are good to float64."""
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
"""B2, B4 and so on."""


def _series(coefficients: Sequence[float], z: Tensor) -> Tensor:
    """The sum of `coefficients[k] / z ** (2 * k + 2)`."""
    u = 1 / (z * z)
    return reduce(lambda total, c: (total + c) * u, reversed(coefficients), u * 0)


def _reflected(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`x` in float64; it or `1 - x`, whichever is positive; and its angle, reduced exactly."""
    x = x.astype(t.F64)
    return x, f.where(x < 0, 1 - x, x), math.pi * (x - f.round(x))


@rule("lgamma")
def log_gamma(x: Tensor) -> Tensor:
    x, positive, angle = _reflected(x)
    small = f.minimum(positive, _SHIFT)
    factors = reduce(f.mul, (small + k for k in range(_SHIFT)))
    z = f.where(positive < _SHIFT, positive + _SHIFT, positive)
    terms = [b / ((2 * k + 2) * (2 * k + 1)) for k, b in enumerate(_BERNOULLI)]
    y = (z - 0.5) * f.log(z) - z + math.log(2 * math.pi) / 2 + z * _series(terms, z)
    y = f.where(positive < _SHIFT, y - f.log(factors), y)
    y = f.where(x < 0, f.log(math.pi / abs(f.sin(angle))) - y, y)
    return f.where(abs(x) == math.inf, math.inf, f.where((x == 1) | (x == 2), 0, y))


@rule("digamma")
def digamma(x: Tensor) -> Tensor:
    x, positive, angle = _reflected(x)
    z, terms = positive + _SHIFT, [b / (2 * k + 2) for k, b in enumerate(_BERNOULLI)]
    y = (
        f.log(z)
        - 0.5 / z
        - _series(terms, z)
        - reduce(f.add, (1 / (positive + k) for k in range(_SHIFT)))
    )
    return f.where(
        x < 0, f.where(angle == 0, math.nan, y - math.pi * f.cos(angle) / f.sin(angle)), y
    )


def _trigamma(x: Tensor) -> Tensor:
    x, positive, angle = _reflected(x)
    z, steps = positive + _SHIFT, (1 / f.square(positive + k) for k in range(_SHIFT))
    y = (1 + 0.5 / z + _series(_BERNOULLI, z)) / z + reduce(f.add, steps)
    return f.where(x < 0, f.square(math.pi / f.sin(angle)) - y, y)


rule("polygamma")(lambda n, x: chosen("n", n, {0: digamma, 1: _trigamma})(x))
