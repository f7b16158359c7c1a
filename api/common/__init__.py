"""Tensors, Parameters, dtypes, compiling and differentiating."""

from typing import Any

from msir.common import (
    _autodiff,
    _custom,
    _dynamic_shape,
    _recompute,
    _vmap,
    api,
    dtype,
    parameter,
    seed,
)
from msir.common._autodiff import *
from msir.common._custom import *
from msir.common._dynamic_shape import *
from msir.common._names import submodule
from msir.common._recompute import *
from msir.common._vmap import *
from msir.common.api import *
from msir.common.dtype import *
from msir.common.generator import Generator
from msir.common.parameter import *
from msir.common.seed import *
from msir.common.tensor import COOTensor, CSRTensor, RowTensor, Tensor

__all__ = ["COOTensor", "CSRTensor", "Generator", "RowTensor", "Tensor"]
__all__ += _autodiff.__all__
__all__ += _custom.__all__
__all__ += _dynamic_shape.__all__
__all__ += _recompute.__all__
__all__ += _vmap.__all__
__all__ += api.__all__
__all__ += dtype.__all__
__all__ += parameter.__all__
__all__ += seed.__all__


def __getattr__(name: str) -> Any:
    return submodule(__name__, name, __all__)
