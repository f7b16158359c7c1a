"""Operators as Primitives, by family: attributes go to the class, and inputs to the call."""

from typing import TYPE_CHECKING, NoReturn

from msir.dialects.diagnostics import unknown_name
from msir.ops.operations import (
    _activation,
    _collectives,
    _contraction,
    _creation,
    _ctc,
    _detection,
    _devices,
    _elementwise,
    _graph,
    _image,
    _indexing,
    _linalg,
    _loss,
    _recurrent,
    _reduction,
    _shape,
    _summary,
    _updates,
    _window,
)
from msir.ops.operations._activation import *
from msir.ops.operations._collectives import *
from msir.ops.operations._contraction import *
from msir.ops.operations._creation import *
from msir.ops.operations._ctc import *
from msir.ops.operations._detection import *
from msir.ops.operations._devices import *
from msir.ops.operations._elementwise import *
from msir.ops.operations._graph import *
from msir.ops.operations._image import *
from msir.ops.operations._indexing import *
from msir.ops.operations._linalg import *
from msir.ops.operations._loss import *
from msir.ops.operations._recurrent import *
from msir.ops.operations._reduction import *
from msir.ops.operations._shape import *
from msir.ops.operations._summary import *
from msir.ops.operations._updates import *
from msir.ops.operations._window import *

# Type checkers follow the star imports, but not an `__all__` built with `+=`.
if not TYPE_CHECKING:
    __all__ = []
    __all__ += _activation.__all__
    __all__ += _collectives.__all__
    __all__ += _contraction.__all__
    __all__ += _creation.__all__
    __all__ += _ctc.__all__
    __all__ += _detection.__all__
    __all__ += _devices.__all__
    __all__ += _elementwise.__all__
    __all__ += _graph.__all__
    __all__ += _image.__all__
    __all__ += _indexing.__all__
    __all__ += _linalg.__all__
    __all__ += _loss.__all__
    __all__ += _recurrent.__all__
    __all__ += _reduction.__all__
    __all__ += _shape.__all__
    __all__ += _summary.__all__
    __all__ += _updates.__all__
    __all__ += _window.__all__

    def __getattr__(name: str) -> NoReturn:
        raise unknown_name(__name__, name, __all__)
