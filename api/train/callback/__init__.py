"""Callbacks, which `Model` invokes around each step and epoch."""

from msir.train.callback import _base, _checkpoint, _monitors, _steering
from msir.train.callback._base import *
from msir.train.callback._checkpoint import *
from msir.train.callback._monitors import *
from msir.train.callback._steering import *
from msir.train.summary import SummaryCollector

__all__ = ["SummaryCollector"]
__all__ += _base.__all__
__all__ += _checkpoint.__all__
__all__ += _monitors.__all__
__all__ += _steering.__all__
