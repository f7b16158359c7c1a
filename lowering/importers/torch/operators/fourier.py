"""Fourier transforms. PyTorch reduces all of `torch.fft`, and `stft`, to these three operators."""

from collections.abc import Sequence
from math import prod

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.lowering.importers.torch.operators.complex_numbers import (
    FROM_COMPLEX,
    TO_COMPLEX,
    Complex,
)
from msir.lowering.importers.torch.table import rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import iota
from msir.runtime.functions.fourier import dft
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply


def _along(axis: int, real: Tensor, imag: Tensor | None, bins: int | None = None) -> Complex:
    parts = dft(real.swapaxes(axis, -1), None if imag is None else imag.swapaxes(axis, -1), bins)
    return Complex(*(part.swapaxes(axis, -1) for part in parts))


def _forward(z: Complex, axes: Sequence[int]) -> Complex:
    for axis in axes:
        z = _along(axis, z.real, z.imag)
    return z


def _normalised(z: Complex, lengths: Sequence[int], mode: int) -> Complex:
    """The modes 0, 1 and 2 divide by 1, by the root of the signal's size, and by that size."""
    if not mode:
        return z
    size = as_tensor(prod(lengths), t.F64)
    divisor = (f.sqrt(size) if mode == 1 else size).astype(z.real.dtype)
    return Complex(z.real / divisor, z.imag / divisor)


@rule("_fft_r2c", TO_COMPLEX)
def from_real(x: Tensor, axes: Sequence[int], mode: int, onesided: bool) -> Complex:
    *others, last = axes
    z = _along(last, x, None, x.shape[last] // 2 + 1 if onesided else None)
    return _normalised(_forward(z, others), [x.shape[axis] for axis in axes], mode)


@rule("_fft_c2c", TO_COMPLEX)
def transform(z: Complex, axes: Sequence[int], mode: int, is_forward: bool) -> Complex:
    y = _forward(z, axes) if is_forward else _forward(z.conjugate(), axes).conjugate()
    return _normalised(y, [z.shape[axis] for axis in axes], mode)


@rule("_fft_c2r", FROM_COMPLEX)
def to_real(z: Complex, axes: Sequence[int], mode: int, length: int) -> Tensor:
    """Along the last of `axes`, the upper half of the spectrum mirrors the lower."""
    *others, last = axes
    half, bins = _forward(z.conjugate(), others), iota(length)
    real, imag = (
        apply(ge.GatherV2, part.swapaxes(last, -1), f.minimum(bins, length - bins), part.ndim - 1)
        for part in (half.real, half.imag)
    )
    y = _along(-1, real, f.where(bins > length // 2, -imag, imag))
    lengths = [*(z.shape[axis] for axis in others), length]
    return _normalised(y, lengths, mode).real.swapaxes(last, -1)
