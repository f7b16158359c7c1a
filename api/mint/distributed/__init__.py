"""Process groups and collectives."""

from typing import TYPE_CHECKING, NoReturn

from msir.dialects.diagnostics import unknown_name
from msir.mint.distributed import _collectives, _group
from msir.mint.distributed._collectives import *
from msir.mint.distributed._group import *

# Type checkers follow the star imports, but not an `__all__` built with `+=`.
if not TYPE_CHECKING:
    __all__ = []
    __all__ += _collectives.__all__
    __all__ += _group.__all__

    def __getattr__(name: str) -> NoReturn:
        raise unknown_name(__name__, name, __all__)
