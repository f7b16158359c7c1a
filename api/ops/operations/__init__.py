"""Operators as Primitives, by family: attributes go to the class, and inputs to the call."""

from msir.ops.operations import _contraction, _elementwise, _reduction
from msir.ops.operations._contraction import *
from msir.ops.operations._elementwise import *
from msir.ops.operations._reduction import *

__all__ = []
__all__ += _contraction.__all__
__all__ += _elementwise.__all__
__all__ += _reduction.__all__
