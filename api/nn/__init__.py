"""Cells: layers, losses and optimizers."""

from typing import NoReturn

from msir.dialects.diagnostics import unknown_name
from msir.nn import cell, layer, loss, optim
from msir.nn.cell import *
from msir.nn.layer import *
from msir.nn.loss import *
from msir.nn.optim import *

__all__ = []
__all__ += cell.__all__
__all__ += layer.__all__
__all__ += loss.__all__
__all__ += optim.__all__


def __getattr__(name: str) -> NoReturn:
    raise unknown_name(__name__, name, __all__)
