"""Layers with PyTorch's arguments, Parameter names and initial values."""

from typing import TYPE_CHECKING, NoReturn

from msir.dialects.diagnostics import unknown_name
from msir.mint.nn import _activation, _basic, _convolution, _loss, _normalization, _spatial
from msir.mint.nn import functional as functional
from msir.mint.nn._activation import *
from msir.mint.nn._basic import *
from msir.mint.nn._convolution import *
from msir.mint.nn._loss import *
from msir.mint.nn._normalization import *
from msir.mint.nn._spatial import *
from msir.nn import Cell as Cell

# Type checkers follow the star imports, but not an `__all__` built with `+=`.
if not TYPE_CHECKING:
    __all__ = ["functional"]
    __all__ += _activation.__all__
    __all__ += _basic.__all__
    __all__ += _convolution.__all__
    __all__ += _loss.__all__
    __all__ += _normalization.__all__
    __all__ += _spatial.__all__

    def __getattr__(name: str) -> NoReturn:
        raise unknown_name(__name__, name, __all__)
