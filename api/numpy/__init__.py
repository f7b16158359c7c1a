"""NumPy's functions on Tensors, whose default dtypes are int32 and float32."""

from math import inf, nan, pi
from typing import NoReturn

from msir.common.dtype import (
    bool_,
    float16,
    float32,
    float64,
    float_,
    int8,
    int16,
    int32,
    int64,
    int_,
    uint,
    uint8,
    uint16,
    uint32,
    uint64,
)
from msir.dialects.diagnostics import unknown_name
from msir.numpy import _creation, _elementwise, _reduction, _searching, _shape
from msir.numpy._creation import *
from msir.numpy._elementwise import *
from msir.numpy._reduction import *
from msir.numpy._searching import *
from msir.numpy._shape import *

PINF, NINF = inf, -inf

__all__ = [
    "NINF", "PINF", "bool_", "float16", "float32", "float64", "float_", "inf", "int8", "int16",
    "int32", "int64", "int_", "nan", "pi", "uint", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip
__all__ += _creation.__all__
__all__ += _elementwise.__all__
__all__ += _reduction.__all__
__all__ += _searching.__all__
__all__ += _shape.__all__


def __getattr__(name: str) -> NoReturn:
    raise unknown_name(__name__, name, __all__)
