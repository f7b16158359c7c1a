"""The discrete Fourier transform, on pairs of real Tensors, so that every back end runs it."""

from math import isqrt, pi

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import iota, zeros
from msir.runtime.functions.shape import pad
from msir.runtime.tensor import Tensor

Complex = tuple[Tensor, Tensor]

_LONGEST_DIRECT = 512
"""Up to this length, one matrix product is faster than several passes."""


def _roots(turns: Tensor, n: int, dtype: DType) -> Complex:
    """exp(-2 pi i turns / n). The remainder keeps the angle small, and so exact."""
    angle = (turns % n).astype(t.F64) * (-2 * pi) / n
    # The first and the middle bin of a real signal are real, and noise there would flip its phase.
    sine = f.where(2 * turns % n == 0, 0, f.sin(angle))
    return f.cos(angle).astype(dtype), sine.astype(dtype)


def _times(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def dft(real: Tensor, imaginary: Tensor | None, bins: int | None = None) -> Complex:
    """The first `bins` frequencies along the last axis, or all. It takes O(n log n) steps."""
    n = real.shape[-1]
    bins = n if bins is None else bins
    if n <= _LONGEST_DIRECT:
        cosines, sines = _roots(iota(n).expand_dims(1) * iota(bins), n, real.dtype)
        if imaginary is None:
            return real @ cosines, real @ sines
        return real @ cosines - imaginary @ sines, real @ sines + imaginary @ cosines
    x = real, zeros(real.shape, real.dtype) if imaginary is None else imaginary
    factor = _largest_factor(n) if type(n) is int else 1
    y = _cooley_tukey(x, factor) if factor > 1 else _bluestein(x)
    return y[0][..., :bins], y[1][..., :bins]


def inverse_dft(real: Tensor, imaginary: Tensor | None) -> Complex:
    y = dft(real, None if imaginary is None else -imaginary)
    return y[0] / real.shape[-1], -y[1] / real.shape[-1]


def _largest_factor(n: int) -> int:
    return next(k for k in range(min(isqrt(n), _LONGEST_DIRECT), 0, -1) if n % k == 0)


def _cooley_tukey(x: Complex, rows: int) -> Complex:
    """As a matrix of `rows`: transform the columns, multiply by twiddle factors, then the rows."""
    *batch, n = shape = x[0].shape
    columns = n // rows
    a, b = (part.reshape((*batch, rows, columns)).swapaxes(-1, -2) for part in x)
    twiddles = _roots(iota(columns).expand_dims(1) * iota(rows), n, a.dtype)
    a, b = (part.swapaxes(-1, -2) for part in _times(dft(a, b), twiddles))
    a, b = (part.swapaxes(-1, -2).reshape(shape) for part in dft(a, b))
    return a, b


def _bluestein(x: Complex) -> Complex:
    """Any length, even a symbolic one, as a convolution whose length is a power of two."""
    n, dtype, size = x[0].shape[-1], x[0].dtype, _LONGEST_DIRECT
    while size < 2 * n - 1:
        size *= 2
    chirp = _roots(iota(n) * iota(n), 2 * n, dtype)
    a, b = (pad(part, [*[(0, 0)] * (part.ndim - 1), (0, size - n)]) for part in _times(x, chirp))
    distances = f.minimum(iota(size), size - iota(size))
    kernel = dft(*_roots(-distances * distances, 2 * n, dtype))
    a, b = inverse_dft(*_times(dft(a, b), kernel))
    return _times((a[..., :n], b[..., :n]), chirp)
