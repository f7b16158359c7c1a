"""Changing the sample rate by band-limited interpolation."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from msir.dataset.audio._spectra import as_signal, pad_time
from msir.dataset.transforms._base import Transform, check_int, check_positive, check_probability
from msir.dialects.dtypes import Array

__all__ = ["Resample", "ResampleMethod"]

_KAISER_BETA = 14.769656459379492


class ResampleMethod(StrEnum):
    SINC_INTERPOLATION = "sinc_interpolation"
    KAISER_WINDOW = "kaiser_window"


@dataclass(eq=False)
class Resample(Transform):
    """A polyphase filter: a windowed sinc with `lowpass_filter_width` zero crossings a side."""

    orig_freq: float = 16000
    new_freq: float = 16000
    resample_method: ResampleMethod = ResampleMethod.SINC_INTERPOLATION
    lowpass_filter_width: int = 6
    rolloff: float = 0.99
    beta: float | None = None

    def __post_init__(self) -> None:
        for name, rate in (("orig_freq", self.orig_freq), ("new_freq", self.new_freq)):
            check_int(name, int(rate) if rate == int(rate) else rate)
        check_int("lowpass_filter_width", self.lowpass_filter_width)
        check_probability("rolloff", self.rolloff)
        check_positive("rolloff", self.rolloff)
        common = math.gcd(int(self.orig_freq), int(self.new_freq))
        self._down, self._up = int(self.orig_freq) // common, int(self.new_freq) // common
        cutoff = self.rolloff * min(1, self._up / self._down)
        self._reach = math.ceil(self.lowpass_filter_width / cutoff)
        # Row p is the filter for an output that lies p / up of a sample after an input.
        taps = np.arange(-self._reach, self._reach + 1) - np.arange(self._up)[:, None] / self._up
        position = np.clip(taps * cutoff / self.lowpass_filter_width, -1, 1)
        sinc = np.sinc(position * self.lowpass_filter_width)
        self._filters = cutoff * sinc * self._window(position)

    def _window(self, position: Array) -> Array:
        if ResampleMethod(self.resample_method) == ResampleMethod.SINC_INTERPOLATION:
            return np.asarray(np.cos(position * np.pi / 2) ** 2)
        beta = _KAISER_BETA if self.beta is None else self.beta
        return np.asarray(np.i0(beta * np.sqrt(1 - position**2)) / np.i0(beta))

    def __call__(self, waveform: Any) -> Array:
        signal = as_signal(waveform)
        if self._up == self._down:
            return signal
        length = -(-signal.shape[-1] * self._up // self._down)
        padded = pad_time(signal, self._reach, self._reach)
        windows = sliding_window_view(padded, 2 * self._reach + 1, -1)
        result = np.empty((*signal.shape[:-1], length), signal.dtype)
        for first in range(min(self._up, length)):
            start, phase = divmod(first * self._down, self._up)
            weights = self._filters[phase].astype(signal.dtype)
            result[..., first :: self._up] = windows[..., start :: self._down, :] @ weights
        return result
