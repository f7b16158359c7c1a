"""Special functions, and the windows of signal processing."""

from collections.abc import Callable
from math import inf, pi, sqrt

import numpy as np

from msir.common._custom import custom_vjp
from msir.dialects import dtypes as t
from msir.dialects.dtypes import Array, DType
from msir.ops.function._elementwise import erf, log1p
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.promotion import as_tensor, to_float
from msir.runtime.tensor import Tensor

__all__ = [
    "bartlett_window", "blackman_window", "erfinv", "hamming_window", "hann_window",
    "kaiser_window",
]  # fmt: skip


def _reciprocal_slope(y: Tensor) -> Tensor:
    return f.exp(y * y) * (sqrt(pi) / 2)


@custom_vjp
def _erfinv(x: Tensor) -> Tensor:
    """Winitzki's approximation, good to 0.2%, and then Halley's method."""
    a, log = 0.147, log1p(-x * x)
    middle = 2 / (pi * a) + log / 2
    y = x.sign() * f.sqrt(f.sqrt(middle * middle - log / a) - middle)
    for _ in range(3):
        step = (erf(y) - x) * _reciprocal_slope(y)
        y = y - step / (1 + y * step)
    return f.where(abs(x) == 1, x * inf, y)


@_erfinv.defbwd
def _erfinv_gradient(x: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor]:
    return (dy * _reciprocal_slope(y),)


def erfinv(input: Tensor) -> Tensor:
    x = to_float(input)
    y: Tensor = _erfinv(x.astype(t.F64))
    return y.astype(x.dtype)


def _window(symmetric: Callable[[int], Array], length: int, periodic: bool, dtype: DType) -> Tensor:
    """A periodic window is a symmetric one that is one longer, without its last point."""
    length = int(length)
    if length < 0:
        raise ValueError(f"window_length cannot be negative, got {length}")
    return as_tensor(symmetric(length + (periodic and length > 1))[:length], dtype)


def hann_window(window_length: int, periodic: bool = True, *, dtype: DType | None = None) -> Tensor:
    return _window(np.hanning, window_length, periodic, dtype or t.F64)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: DType | None = None,
) -> Tensor:
    def symmetric(n: int) -> Array:
        return alpha - beta * (1 - 2 * np.hanning(n)) if n > 1 else np.ones(n)

    return _window(symmetric, window_length, periodic, dtype or t.F32)


def bartlett_window(
    window_length: int, periodic: bool = True, *, dtype: DType | None = None
) -> Tensor:
    return _window(np.bartlett, window_length, periodic, dtype or t.F32)


def blackman_window(
    window_length: int, periodic: bool = True, *, dtype: DType | None = None
) -> Tensor:
    return _window(np.blackman, window_length, periodic, dtype or t.F32)


def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, *, dtype: DType | None = None
) -> Tensor:
    return _window(lambda n: np.kaiser(n, beta), window_length, periodic, dtype or t.F64)
