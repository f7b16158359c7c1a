"""The functions behind the layers of `mint.nn`."""

from typing import TYPE_CHECKING, NoReturn

from msir.dialects.diagnostics import unknown_name
from msir.mint.nn.functional import _activation, _basic, _loss, _spatial
from msir.mint.nn.functional._activation import *
from msir.mint.nn.functional._basic import *
from msir.mint.nn.functional._loss import *
from msir.mint.nn.functional._spatial import *

# Type checkers follow the star imports, but not an `__all__` built with `+=`.
if not TYPE_CHECKING:
    __all__ = []
    __all__ += _activation.__all__
    __all__ += _basic.__all__
    __all__ += _loss.__all__
    __all__ += _spatial.__all__

    def __getattr__(name: str) -> NoReturn:
        raise unknown_name(__name__, name, __all__)
