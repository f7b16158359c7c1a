"""Operators, as functions and as Primitives."""

from typing import TYPE_CHECKING, NoReturn

from msir.dialects.diagnostics import unknown_name
from msir.ops import _methods as _methods
from msir.ops import composite, function, operations, primitive
from msir.ops import functional as functional
from msir.ops.composite import *
from msir.ops.function import *
from msir.ops.operations import *
from msir.ops.primitive import *

# Type checkers follow the star imports, but not an `__all__` built with `+=`.
if not TYPE_CHECKING:
    __all__ = []
    __all__ += composite.__all__
    __all__ += function.__all__
    __all__ += operations.__all__
    __all__ += primitive.__all__

    def __getattr__(name: str) -> NoReturn:
        raise unknown_name(__name__, name, __all__)
