"""Operators that take functions."""

from typing import TYPE_CHECKING, Any

from msir.dialects.diagnostics import unknown_name
from msir.ops import function
from msir.ops.composite import _grad, _mapping
from msir.ops.composite._grad import *
from msir.ops.composite._mapping import *

# Type checkers follow the star imports, but not an `__all__` built with `+=`.
if not TYPE_CHECKING:
    __all__ = []
    __all__ += _grad.__all__
    __all__ += _mapping.__all__

    def __getattr__(name: str) -> Any:
        # Which functions MindSpore keeps here has changed from version to version, so all are here.
        if name not in function.__all__:
            raise unknown_name(__name__, name, [*__all__, *function.__all__])
        return getattr(function, name)
