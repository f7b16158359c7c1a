"""Inputs and constants."""

import numpy as np

from msir.dialects import ge
from msir.dialects.dtypes import Array
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.rules import composite, kernel


@composite(ge.Data, ge.Identity)
def identity(x: Tensor) -> Tensor:
    return x


@kernel(ge.Const)
def const(value: Array | None) -> Array:
    return np.zeros(0, np.float32) if value is None else value
