"""Making and applying the Parameters of layers."""

import math
from typing import Any

from msir.common.initializer import Uniform, initializer
from msir.dialects import ge
from msir.dialects.dtypes import DType, Shape
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.fusion import fused


def weight(
    name: str, init: Any, shape: Shape, dtype: DType, fan_in: int = 1, *, trained: bool = True
) -> Parameter:
    """An `init` of None is uniform within 1 / sqrt(fan_in)."""
    init = Uniform(1 / math.sqrt(fan_in)) if init is None else init
    return Parameter(initializer(init, shape, dtype), name, trained)


@fused
def linear(x: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
    """`x @ matrix.T + bias` over the last axis."""
    if x.shape[-1:] != matrix.shape[1:]:
        raise ValueError(
            f"expected {matrix.shape[1]} features on the last axis, got shape {x.shape}"
        )
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    y = apply(ge.MatMul, rows, matrix, bias, transpose_x2=True)
    return y.reshape(*x.shape[:-1], matrix.shape[0])
