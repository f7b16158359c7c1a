"""Losses."""

from msir.nn.loss import loss
from msir.nn.loss.loss import *

__all__ = []
__all__ += loss.__all__
