"""The complementary error function, with a small relative error where `1 - erf(x)` cancels."""

import math
from collections.abc import Sequence
from typing import Any

from msir.dialects import dtypes as t
from msir.runtime.functions import arithmetic as f
from msir.runtime.tensor import Tensor

# For z >= 0, erfc(z) = exp(-z * z) * P(u) / (z + 3) with u = (z - 3) / (z + 3) in [-1, 1).
# Each P interpolates at the Chebyshev nodes of that interval, and starts with its highest power.
# Their relative errors are 2e-8 and 2e-17.
_COEFFICIENTS = {
    t.F32: (
        7.04052552e-05, -0.000210780112, -0.000514313618, 0.00297303264, -0.00122668867,
        -0.0268014665, 0.119530258, -0.310471784, 0.590228233, -0.883394229, 1.07400691,
    ),
    t.F64: (
        8.447852784322954e-10, 1.1159123899250243e-11, -8.887844891516949e-09,
        -3.5913611171610945e-09, 5.166814761898455e-08, 5.001320184291237e-08,
        -2.3454670002624263e-07, -4.117597591893759e-07, 9.994379361081014e-07,
        2.7678112255272805e-06, -4.749391032132141e-06, -1.7471605752302332e-05,
        3.03981905221208e-05, 0.00010756178250002073, -0.0002767778482009659,
        -0.0005483097452477533, 0.0030340620011959822, -0.0012124166215147798,
        -0.026827234624480615, 0.11952776128697859, -0.31046726190056667, 0.5902283571041085,
        -0.8833944531698836, 1.0740069070883396,
    ),
}  # fmt: skip


def erfc(x: Tensor) -> Tensor:
    """`1 - erf(x)`, for Float32 and Float64."""
    tail = _tail(x, 1, 1)
    return f.where(x < 0, 2 - tail, tail)


def normal_distribution(x: Tensor) -> Tensor:
    """`erfc(-x / sqrt(2)) / 2`."""
    tail = _tail(x, 2, 0.5)
    return f.where(x < 0, tail, 1 - tail)


def _tail(x: Tensor, spread: float, factor: float) -> Tensor:
    """`factor * erfc(abs(x) / sqrt(spread))`, with both numbers folded into the constants."""
    unit = math.sqrt(spread)
    # The gradient of `abs` is 0 at 0, which would make that of the result 0 there too.
    reciprocal = 1 / (f.where(x < 0, -x, x) + 3 * unit)
    terms = [term * factor * unit for term in _COEFFICIENTS[x.dtype][::-1]]
    scaled = _polynomial(1 - 6 * unit * reciprocal, terms) * reciprocal
    return f.exp(x * (-1 / spread) * x) * scaled


def _polynomial(x: Tensor, terms: Sequence[Any]) -> Tensor:
    """Estrin's scheme, whose chain of dependent steps is far shorter than Horner's."""
    pairs = [low + x * high for low, high in zip(terms[::2], terms[1::2])]
    shorter: list[Tensor] = [*pairs, *terms[2 * len(pairs) :]]
    return shorter[0] if len(shorter) == 1 else _polynomial(x * x, shorter)
