"""Spectrograms on a linear scale of frequency, and their conversion to decibels."""

from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from msir.dataset.transforms._base import Transform, check_int, check_number, check_positive
from msir.dialects.dtypes import Array

__all__ = ["AmplitudeToDB", "BorderType", "ScaleType", "Spectrogram", "WindowType"]


class BorderType(StrEnum):
    CONSTANT = "constant"
    EDGE = "edge"
    REFLECT = "reflect"
    SYMMETRIC = "symmetric"


class ScaleType(StrEnum):
    POWER = "power"
    MAGNITUDE = "magnitude"


class WindowType(StrEnum):
    BARTLETT = "bartlett"
    BLACKMAN = "blackman"
    HAMMING = "hamming"
    HANN = "hann"
    KAISER = "kaiser"


_WINDOWS: dict[WindowType, Any] = {
    WindowType.BARTLETT: np.bartlett,
    WindowType.BLACKMAN: np.blackman,
    WindowType.HAMMING: np.hamming,
    WindowType.HANN: np.hanning,
    WindowType.KAISER: partial(np.kaiser, beta=12),
}


def as_signal(data: Any, rank: int = 1) -> Array:
    """float64 stays as it is, and every other dtype becomes float32."""
    array = np.asarray(data)
    if array.ndim < rank or array.dtype.kind not in "iuf":
        raise ValueError(
            f"expected numbers with at least {rank} axes, got {array.dtype} {array.shape}"
        )
    return array if array.dtype == np.float64 else np.asarray(array, np.float32)


def pad_time(signal: Array, before: int, after: int, mode: Any = "constant") -> Array:
    return np.pad(signal, [(0, 0)] * (signal.ndim - 1) + [(before, after)], mode)


@dataclass(eq=False)
class Spectrogram(Transform):
    """From (..., time) to (..., frequency, frame).

    With `power=0`, a last axis holds the real and imaginary parts.
    """

    n_fft: int = 400
    win_length: int | None = None
    hop_length: int | None = None
    pad: int = 0
    window: WindowType = WindowType.HANN
    power: float = 2.0
    normalized: bool = False
    center: bool = True
    pad_mode: BorderType = BorderType.REFLECT
    onesided: bool = True

    def __post_init__(self) -> None:
        length = self.win_length or self.n_fft
        self._hop = self.hop_length or length // 2
        check_int("n_fft", self.n_fft)
        check_int("win_length", length, 1, self.n_fft)
        check_int("hop_length", self._hop)
        check_int("pad", self.pad, 0)
        check_number("power", self.power)
        # A periodic window is the symmetric one that is one sample longer.
        window = _WINDOWS[WindowType(self.window)](length + 1)[:-1]
        if self.normalized:
            window /= np.linalg.norm(window)
        spare = self.n_fft - length
        self._window = pad_time(window, spare // 2, spare - spare // 2)

    def __call__(self, waveform: Any) -> Array:
        signal = pad_time(as_signal(waveform), self.pad, self.pad)
        if self.center:
            half = self.n_fft // 2
            signal = pad_time(signal, half, half, BorderType(self.pad_mode).value)
        if signal.shape[-1] < self.n_fft:
            raise ValueError(f"n_fft={self.n_fft} is more than the {signal.shape[-1]} samples")
        frames = sliding_window_view(signal, self.n_fft, -1)[..., :: self._hop, :]
        fourier = np.fft.rfft if self.onesided else np.fft.fft
        spectrum = fourier(frames * self._window.astype(signal.dtype)).swapaxes(-1, -2)
        if self.power == 0:
            return np.stack([spectrum.real, spectrum.imag], -1)
        return np.asarray(np.abs(spectrum) ** self.power)


@dataclass(eq=False)
class AmplitudeToDB(Transform):
    """Values more than `top_db` below the greatest of all channels are raised to that level."""

    stype: ScaleType = ScaleType.POWER
    ref_value: float = 1.0
    amin: float = 1e-10
    top_db: float = 80.0

    def __post_init__(self) -> None:
        self._multiplier = 10 if ScaleType(self.stype) == ScaleType.POWER else 20
        check_positive("ref_value", self.ref_value)
        check_positive("amin", self.amin)
        check_positive("top_db", self.top_db)

    def __call__(self, spectrogram: Any) -> Array:
        ratios = np.maximum(as_signal(spectrogram, 2), self.amin) / max(self.amin, self.ref_value)
        decibels = self._multiplier * np.log10(ratios)
        peak = decibels.max(tuple(range(decibels.ndim))[-3:], keepdims=True)
        return np.asarray(np.maximum(decibels, peak - self.top_db))
