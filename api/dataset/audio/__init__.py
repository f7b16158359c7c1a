"""Functions for `Dataset.map` on waveforms and spectrograms. Time is the last axis."""

from typing import Any

from msir.common._names import submodule
from msir.dataset.audio import _mel, _resampling, _spectra
from msir.dataset.audio._mel import *
from msir.dataset.audio._resampling import *
from msir.dataset.audio._spectra import *

__all__ = []
__all__ += _mel.__all__
__all__ += _resampling.__all__
__all__ += _spectra.__all__


def __getattr__(name: str) -> Any:
    return submodule(__name__, name, __all__)
