"""Timing each kernel and each eager operator, as a Chrome trace."""

from msir.profiler import _options, profiling
from msir.profiler._options import *
from msir.profiler._options import _ExperimentalConfig as _ExperimentalConfig
from msir.profiler.profiling import *

__all__ = []
__all__ += _options.__all__
__all__ += profiling.__all__
