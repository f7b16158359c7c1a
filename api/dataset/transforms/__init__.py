"""Functions for `Dataset.map` on any column."""

from typing import Any

from msir.common._names import submodule
from msir.dataset.transforms import _columns, _composition
from msir.dataset.transforms._columns import *
from msir.dataset.transforms._composition import *

__all__ = []
__all__ += _columns.__all__
__all__ += _composition.__all__


def __getattr__(name: str) -> Any:
    return submodule(__name__, name, __all__)
