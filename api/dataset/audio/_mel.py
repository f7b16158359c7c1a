"""Spectrograms on the mel scale, and their cepstral coefficients."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from msir.dataset.audio._spectra import (
    AmplitudeToDB,
    BorderType,
    Spectrogram,
    WindowType,
    as_signal,
)
from msir.dataset.transforms._base import Transform, check_int, check_positive, check_range
from msir.dialects.dtypes import Array

__all__ = [
    "MFCC",
    "MelScale",
    "MelSpectrogram",
    "MelType",
    "NormMode",
    "NormType",
    "create_dct",
    "melscale_fbanks",
]

# Slaney's scale is linear up to 1000 Hz, which is 15 mels, and logarithmic above.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000, 15, math.log(6.4) / 27


class MelType(StrEnum):
    HTK = "htk"
    SLANEY = "slaney"


class NormMode(StrEnum):
    ORTHO = "ortho"
    NONE = "none"


class NormType(StrEnum):
    SLANEY = "slaney"
    NONE = "none"


def _to_mel(hz: float, scale: MelType) -> float:
    if scale == MelType.HTK:
        return 2595 * math.log10(1 + hz / 700)
    if hz < _KNEE_HZ:
        return hz * _KNEE_MEL / _KNEE_HZ
    return _KNEE_MEL + math.log(hz / _KNEE_HZ) / _LOG_STEP


def _to_hz(mels: Array, scale: MelType) -> Array:
    if scale == MelType.HTK:
        return np.asarray(700 * (10 ** (mels / 2595) - 1))
    above = _KNEE_HZ * np.exp((mels - _KNEE_MEL) * _LOG_STEP)
    return np.asarray(np.where(mels < _KNEE_MEL, mels * _KNEE_HZ / _KNEE_MEL, above))


def melscale_fbanks(
    n_freqs: int,
    f_min: float,
    f_max: float,
    n_mels: int,
    sample_rate: int,
    norm: NormType = NormType.NONE,
    mel_type: MelType = MelType.HTK,
) -> Array:
    """Triangular filters, as a matrix of shape (n_freqs, n_mels)."""
    check_int("n_mels", n_mels)
    check_range("f_min and f_max", (f_min, f_max))
    check_positive("f_max - f_min", f_max - f_min)
    scale = MelType(mel_type)
    corners = _to_hz(np.linspace(_to_mel(f_min, scale), _to_mel(f_max, scale), n_mels + 2), scale)
    low, peak, high = corners[:-2], corners[1:-1], corners[2:]
    hz = np.linspace(0, sample_rate // 2, n_freqs)[:, None]
    filters = np.maximum(0, np.minimum((hz - low) / (peak - low), (high - hz) / (high - peak)))
    if NormType(norm) == NormType.SLANEY:
        filters *= 2 / (high - low)
    return np.asarray(filters, np.float32)


def create_dct(n_mfcc: int, n_mels: int, norm: NormMode = NormMode.NONE) -> Array:
    """The DCT-II, as a matrix of shape (n_mels, n_mfcc)."""
    basis = np.cos(np.pi / n_mels * np.outer(np.arange(n_mels) + 0.5, np.arange(n_mfcc)))
    if NormMode(norm) == NormMode.NONE:
        return np.asarray(2 * basis, np.float32)
    basis[:, 0] /= math.sqrt(2)
    return np.asarray(basis * math.sqrt(2 / n_mels), np.float32)


@dataclass(eq=False)
class MelScale(Transform):
    n_mels: int = 128
    sample_rate: int = 16000
    f_min: float = 0.0
    f_max: float | None = None
    n_stft: int = 201
    norm: NormType = NormType.NONE
    mel_type: MelType = MelType.HTK

    def __post_init__(self) -> None:
        limits = self.f_min, self.f_max or self.sample_rate // 2
        self._filters = melscale_fbanks(
            self.n_stft, *limits, self.n_mels, self.sample_rate, self.norm, self.mel_type
        )

    def __call__(self, spectrogram: Any) -> Array:
        array = as_signal(spectrogram, 2)
        if array.shape[-2] != self.n_stft:
            raise ValueError(f"expected {self.n_stft} frequencies, got the shape {array.shape}")
        return self._filters.T @ array


@dataclass(eq=False)
class MelSpectrogram(Transform):
    sample_rate: int = 16000
    n_fft: int = 400
    win_length: int | None = None
    hop_length: int | None = None
    f_min: float = 0.0
    f_max: float | None = None
    pad: int = 0
    n_mels: int = 128
    window: WindowType = WindowType.HANN
    power: float = 2.0
    normalized: bool = False
    center: bool = True
    pad_mode: BorderType = BorderType.REFLECT
    onesided: bool = True
    norm: NormType = NormType.NONE
    mel_scale: MelType = MelType.HTK

    def __post_init__(self) -> None:
        check_positive("power", self.power)
        framing = self.n_fft, self.win_length, self.hop_length, self.pad, self.window
        self._spectrogram = Spectrogram(
            *framing, self.power, self.normalized, self.center, self.pad_mode, self.onesided
        )
        scale = self.n_mels, self.sample_rate, self.f_min, self.f_max
        self._scale = MelScale(*scale, self.n_fft // 2 + 1, self.norm, self.mel_scale)

    def __call__(self, waveform: Any) -> Array:
        return self._scale(self._spectrogram(waveform))


@dataclass(eq=False)
class MFCC(Transform):
    sample_rate: int = 16000
    n_mfcc: int = 40
    dct_type: int = 2
    norm: NormMode = NormMode.ORTHO
    log_mels: bool = False
    melkwargs: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.dct_type != 2:
            raise ValueError(f"dct_type must be 2, got {self.dct_type!r}")
        self._mels = MelSpectrogram(self.sample_rate, **self.melkwargs or {})
        check_int("n_mfcc", self.n_mfcc, 1, self._mels.n_mels)
        self._basis = create_dct(self.n_mfcc, self._mels.n_mels, self.norm)

    def __call__(self, waveform: Any) -> Array:
        mels = self._mels(waveform)
        levels: Array = np.log(mels + 1e-6) if self.log_mels else AmplitudeToDB()(mels)
        return self._basis.T @ levels
