"""Optimizers."""

from msir.nn.optim import adam, momentum, optimizer
from msir.nn.optim.adam import *
from msir.nn.optim.momentum import *
from msir.nn.optim.optimizer import *

__all__ = []
__all__ += adam.__all__
__all__ += momentum.__all__
__all__ += optimizer.__all__
