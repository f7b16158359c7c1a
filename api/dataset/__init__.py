"""Pipelines of rows of NumPy arrays. They run in the calling thread, without workers."""

from typing import Any

from msir.common._names import submodule
from msir.dataset import _pipeline, _samplers, _sources
from msir.dataset._pipeline import *
from msir.dataset._samplers import *
from msir.dataset._sources import *

__all__ = []
__all__ += _pipeline.__all__
__all__ += _samplers.__all__
__all__ += _sources.__all__


def __getattr__(name: str) -> Any:
    return submodule(__name__, name, __all__)
