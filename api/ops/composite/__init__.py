"""Operators that take functions."""

from msir.ops.composite import _mapping
from msir.ops.composite._mapping import *

__all__ = []
__all__ += _mapping.__all__
