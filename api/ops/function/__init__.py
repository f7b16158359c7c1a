"""Operators as functions, by family."""

from typing import TYPE_CHECKING, NoReturn

from msir.dialects.diagnostics import unknown_name
from msir.ops.function import (
    _activation,
    _attention,
    _boxes,
    _comparison,
    _complex,
    _convolution,
    _counting,
    _creation,
    _ctc,
    _diagonal,
    _elementwise,
    _factorization,
    _graph,
    _image,
    _indexing,
    _joining,
    _linalg,
    _loss,
    _normalization,
    _padding,
    _pooling,
    _random,
    _reduction,
    _regions,
    _scatter,
    _shape,
    _solving,
    _sorting,
    _special,
    _state,
)
from msir.ops.function._activation import *
from msir.ops.function._attention import *
from msir.ops.function._boxes import *
from msir.ops.function._comparison import *
from msir.ops.function._complex import *
from msir.ops.function._convolution import *
from msir.ops.function._counting import *
from msir.ops.function._creation import *
from msir.ops.function._ctc import *
from msir.ops.function._diagonal import *
from msir.ops.function._elementwise import *
from msir.ops.function._factorization import *
from msir.ops.function._graph import *
from msir.ops.function._image import *
from msir.ops.function._indexing import *
from msir.ops.function._joining import *
from msir.ops.function._linalg import *
from msir.ops.function._loss import *
from msir.ops.function._normalization import *
from msir.ops.function._padding import *
from msir.ops.function._pooling import *
from msir.ops.function._random import *
from msir.ops.function._reduction import *
from msir.ops.function._regions import *
from msir.ops.function._scatter import *
from msir.ops.function._shape import *
from msir.ops.function._solving import *
from msir.ops.function._sorting import *
from msir.ops.function._special import *
from msir.ops.function._state import *

# Type checkers follow the star imports, but not an `__all__` built with `+=`.
if not TYPE_CHECKING:
    __all__ = []
    __all__ += _activation.__all__
    __all__ += _attention.__all__
    __all__ += _boxes.__all__
    __all__ += _comparison.__all__
    __all__ += _complex.__all__
    __all__ += _convolution.__all__
    __all__ += _counting.__all__
    __all__ += _creation.__all__
    __all__ += _ctc.__all__
    __all__ += _diagonal.__all__
    __all__ += _elementwise.__all__
    __all__ += _factorization.__all__
    __all__ += _graph.__all__
    __all__ += _image.__all__
    __all__ += _indexing.__all__
    __all__ += _joining.__all__
    __all__ += _linalg.__all__
    __all__ += _loss.__all__
    __all__ += _normalization.__all__
    __all__ += _padding.__all__
    __all__ += _pooling.__all__
    __all__ += _random.__all__
    __all__ += _reduction.__all__
    __all__ += _regions.__all__
    __all__ += _scatter.__all__
    __all__ += _shape.__all__
    __all__ += _solving.__all__
    __all__ += _sorting.__all__
    __all__ += _special.__all__
    __all__ += _state.__all__

    def __getattr__(name: str) -> NoReturn:
        raise unknown_name(__name__, name, __all__)
