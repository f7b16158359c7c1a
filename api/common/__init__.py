"""Tensors, Parameters, dtypes, compiling and differentiating."""

from msir.common import _autodiff, api, dtype
from msir.common._autodiff import *
from msir.common.api import *
from msir.common.dtype import *
from msir.runtime.functions.random import set_seed
from msir.runtime.parameter import Parameter, ParameterTuple
from msir.runtime.sparse import COOTensor, CSRTensor
from msir.runtime.tensor import Tensor

__all__ = ["COOTensor", "CSRTensor", "Parameter", "ParameterTuple", "Tensor", "set_seed"]
__all__ += _autodiff.__all__
__all__ += api.__all__
__all__ += dtype.__all__
