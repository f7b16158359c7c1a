"""Operators as functions, by family."""

from msir.ops.function import (
    _activation,
    _creation,
    _elementwise,
    _indexing,
    _reduction,
    _shape,
    _state,
)
from msir.ops.function._activation import *
from msir.ops.function._creation import *
from msir.ops.function._elementwise import *
from msir.ops.function._indexing import *
from msir.ops.function._reduction import *
from msir.ops.function._shape import *
from msir.ops.function._state import *

__all__ = []
__all__ += _activation.__all__
__all__ += _creation.__all__
__all__ += _elementwise.__all__
__all__ += _indexing.__all__
__all__ += _reduction.__all__
__all__ += _shape.__all__
__all__ += _state.__all__
