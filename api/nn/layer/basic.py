"""Dense and Flatten."""

from typing import Any

from msir import ops
from msir.common.initializer import _by_fan_in
from msir.dialects import ge
from msir.dialects.dtypes import F32, DType
from msir.nn.cell import Cell
from msir.runtime.dispatch import apply
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor

__all__ = ["Dense", "Flatten"]


class Dense(Cell):
    """`x @ weight.T + bias` over the last axis."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
        *,
        dtype: DType = F32,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.has_bias = in_channels, out_channels, has_bias
        self.weight = Parameter(
            _by_fan_in(weight_init, (out_channels, in_channels), in_channels, dtype), "weight"
        )
        self.bias = (
            Parameter(_by_fan_in(bias_init, (out_channels,), in_channels, dtype), "bias")
            if has_bias
            else None
        )

    def construct(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        return apply(ge.MatMul, rows, self.weight, self.bias, transpose_x2=True).reshape(
            *x.shape[:-1], self.out_channels
        )


class Flatten(Cell):
    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def construct(self, x: Tensor) -> Tensor:
        return ops.flatten(x, start_dim=self.start_dim, end_dim=self.end_dim)
