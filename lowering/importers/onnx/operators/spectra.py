"""Fourier transforms. The last axis holds a real part and, if it has two cells, an imaginary one."""

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.lowering.importers.core.rules import axis_of, constant
from msir.lowering.importers.onnx.rules import rule
from msir.lowering.importers.onnx.types import dtype_of
from msir.runtime.functions import fourier
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.creation import iota
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.shape import pad, stack
from msir.runtime.functions.windows import windows
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

Number = int | tuple[int]


def _scalar(number: Number) -> int:
    """Exporters give a vector of one for a scalar."""
    (value,) = number if isinstance(number, tuple) else (number,)
    return value


def _parts(x: Tensor) -> tuple[Tensor, Tensor | None]:
    if x.shape[-1] not in (1, 2):
        raise ValueError(f"needs a last axis of 1 or 2, got shape {x.shape}")
    return x[..., 0], x[..., 1] if x.shape[-1] == 2 else None


def _forward(x: Tensor, onesided: int) -> Tensor:
    real, imaginary = _parts(x)
    if onesided and imaginary is not None:
        raise ValueError("a one-sided spectrum needs a real signal")
    return stack(fourier.dft(real, imaginary, x.shape[-2] // 2 + 1 if onesided else None), -1)


def _with_length(x: Tensor, length: int) -> Tensor:
    return pad(x, [*[(0, 0)] * (x.ndim - 2), (0, length - x.shape[-2]), (0, 0)])


@rule("DFT", known=(1, 2))
def transform(
    x: Tensor, length: Number | None = None, axis: Number = -2, inverse: int = 0, onesided: int = 0
) -> Tensor:
    if (axis := axis_of(_scalar(axis), x.ndim)) == x.ndim - 1:
        raise ValueError("cannot transform the axis of the real and imaginary parts")
    signal, extent = widened(x).swapaxes(axis, -2), x.shape[axis]
    n = (2 * extent - 2 if inverse and onesided else extent) if length is None else _scalar(length)
    if n < 1:
        raise ValueError(f"needs a length of 1 or more, got {n}")
    if not inverse:
        y = _forward(_with_length(signal, n), onesided)
    elif not onesided:
        y = stack(fourier.inverse_dft(*_parts(_with_length(signal, n))), -1)
    else:
        # The upper half of the spectrum is the conjugate of the lower, in reverse.
        bins, half = iota(n), _with_length(signal, n // 2 + 1)
        real, imaginary = _parts(apply(ge.GatherV2, half, bins.minimum(n - bins), x.ndim - 2))
        imaginary = None if imaginary is None else where(bins > n // 2, -imaginary, imaginary)
        y = fourier.inverse_dft(real, imaginary)[0].expand_dims(-1)
    return y.swapaxes(axis, -2).astype(x.dtype)


@rule("DFT", known=(1,), before=20)
def transform_along_attribute(
    x: Tensor, length: Number | None = None, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Tensor:
    return transform(x, length, axis, inverse, onesided)


@rule("STFT", known=(1, 3))
def short_time(
    x: Tensor,
    step: Number,
    window: Tensor | None = None,
    length: Number | None = None,
    onesided: int = 1,
) -> Tensor:
    # PyTorch exports a real signal without the last axis.
    signal = widened(x.expand_dims(2) if x.ndim == 2 else x)
    n = (x.shape[1] if window is None else window.size) if length is None else _scalar(length)
    if window is not None and window.shape != (n,):
        raise ValueError(f"needs a window of the frames' length {n}, got shape {window.shape}")
    frames = windows(signal.swapaxes(1, 2), (n,), (_scalar(step),), [(0, 0)], (1,))
    frames = frames if window is None else frames * widened(window)
    return _forward(frames.transpose((0, 2, 3, 1)), onesided).astype(x.dtype)


@rule("MelWeightMatrix", known=(0, 1, 2, 3, 4))
def mel_weights(
    bands: int, length: int, rate: int, lowest: float, highest: float, output_datatype: int = 1
) -> Tensor:
    """Each band is a triangle over whole bins, whose corners are evenly spaced in mels."""
    low, high = np.log10(1 + np.array([lowest, highest]) / 700)
    hertz = 700 * (10 ** (low + (high - low) * np.arange(bands + 2) / (bands + 2)) - 1)
    corners, bins = (length + 1) * hertz // rate, np.arange(length // 2 + 1)[:, None]
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    rising = (bins - left) / np.maximum(peak - left, 1)
    falling = (right - bins) / np.maximum(right - peak, 1)
    weights = np.where(bins == peak, 1, np.where(bins < peak, rising, falling).clip(0))
    return constant(weights, t.F64).astype(dtype_of(output_datatype))
