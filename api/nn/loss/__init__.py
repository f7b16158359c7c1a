"""Losses."""

from msir.nn.loss import _classification, loss
from msir.nn.loss._classification import *
from msir.nn.loss.loss import *

__all__ = []
__all__ += loss.__all__
__all__ += _classification.__all__
