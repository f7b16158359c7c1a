"""Functions and layers with PyTorch's arguments and defaults, on the operators of `ops`."""

from typing import TYPE_CHECKING, NoReturn

from msir.dialects.diagnostics import unknown_name
from msir.mint import _creation, _elementwise, _products, _reduction, _shape
from msir.mint import distributed as distributed
from msir.mint import linalg as linalg
from msir.mint import nn as nn
from msir.mint import optim as optim
from msir.mint import special as special
from msir.mint._creation import *
from msir.mint._elementwise import *
from msir.mint._products import *
from msir.mint._reduction import *
from msir.mint._shape import *
from msir.mint.nn import functional as functional
from msir.mint.nn.functional import conv2d as conv2d
from msir.runtime.tensor import Tensor as Tensor

# Type checkers follow the star imports, but not an `__all__` built with `+=`.
if not TYPE_CHECKING:
    __all__ = ["conv2d", "distributed", "linalg", "nn", "optim", "special"]
    __all__ += _creation.__all__
    __all__ += _elementwise.__all__
    __all__ += _products.__all__
    __all__ += _reduction.__all__
    __all__ += _shape.__all__

    def __getattr__(name: str) -> NoReturn:
        raise unknown_name(__name__, name, __all__)
