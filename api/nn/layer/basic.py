"""Dense, dropouts, and layers that only rearrange."""

from collections.abc import Sequence
from typing import Any

from msir import ops
from msir.dialects import ge
from msir.dialects.dtypes import F32, DType
from msir.dialects.ge.shapes import normal_axis
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.nn.layer._quantized import Quantizable, quantized
from msir.nn.layer._weights import linear, weight
from msir.nn.layer.activation import _chosen
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.graph import call

__all__ = [
    "BiDense",
    "Dense",
    "Dropout",
    "Dropout1d",
    "Dropout2d",
    "Dropout3d",
    "Flatten",
    "Identity",
    "Linear",
    "OneHot",
    "Unflatten",
]


class Dense(Cell):
    """`activation(x @ weight.T + bias)` over the last axis."""

    weight: Any = Quantizable()

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
        activation: Any = None,
        dtype: DType = F32,
    ) -> None:
        super().__init__()
        _checks.sizes(in_channels=in_channels, out_channels=out_channels)
        self.in_channels, self.out_channels, self.has_bias = in_channels, out_channels, has_bias
        shape, fan_in = (out_channels, in_channels), in_channels
        self.weight = weight("weight", weight_init, shape, dtype, fan_in)
        self.bias = weight("bias", bias_init, (out_channels,), dtype, fan_in) if has_bias else None
        self.activation = _chosen(activation)

    def construct(self, x: Tensor) -> Any:
        if matrix := quantized(self, "weight"):
            y = matrix.linear(x, self.bias)
        else:
            y = linear(x, self._msir_cast(self.weight), self._msir_cast(self.bias))
        return y if self.activation is None else call(self.activation, y)

    def extend_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, has_bias={self.has_bias}"


class Linear(Cell):
    """`input @ weight.T + bias` over the last axis."""

    weight: Any = Quantizable()

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        weight_init: Any = None,
        bias_init: Any = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        _checks.sizes(in_features=in_features, out_features=out_features)
        self.in_features, self.out_features, self.has_bias = in_features, out_features, bool(bias)
        dtype, fan_in = dtype or F32, in_features
        self.weight = weight("weight", weight_init, (out_features, in_features), dtype, fan_in)
        self.bias = weight("bias", bias_init, (out_features,), dtype, fan_in) if bias else None

    def construct(self, input: Tensor) -> Tensor:
        if matrix := quantized(self, "weight"):
            return matrix.linear(input, self.bias)
        return ops.dense(input, self._msir_cast(self.weight), self._msir_cast(self.bias))

    def extend_repr(self) -> str:
        bias = ", has_bias=True" if self.has_bias else ""
        return f"input_features={self.in_features}, output_features={self.out_features}{bias}"


class BiDense(Cell):
    """A bilinear form of two inputs for each output."""

    def __init__(
        self,
        in1_channels: int,
        in2_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
        dtype: DType = F32,
    ) -> None:
        super().__init__()
        _checks.sizes(
            in1_channels=in1_channels, in2_channels=in2_channels, out_channels=out_channels
        )
        shape, fan_in = (out_channels, in1_channels, in2_channels), in1_channels
        self.weight = weight("weight", weight_init, shape, dtype, fan_in)
        self.bias = weight("bias", bias_init, (out_channels,), dtype, fan_in) if has_bias else None

    def construct(self, input1: Tensor, input2: Tensor) -> Tensor:
        if input1.shape[:-1] != input2.shape[:-1]:
            raise ValueError(
                f"BiDense needs equal leading axes, got shapes {input1.shape} and {input2.shape}"
            )
        first, second = (x.reshape(-1, x.shape[-1]) for x in (input1, input2))
        halfway = apply(ge.Contract, first, self._msir_cast(self.weight), equation="ni,oij->noj")
        rows = apply(ge.Contract, halfway, second, equation="noj,nj->no")
        y = rows.reshape(*input1.shape[:-1], -1)
        return y if self.bias is None else y + self._msir_cast(self.bias)


class Dropout(Cell):
    """In training, it drops the share `p`, or else keeps the share `keep_prob`."""

    def __init__(self, keep_prob: float = 0.5, p: float | None = None, dtype: DType = F32) -> None:
        super().__init__()
        if not dtype.is_float:
            raise TypeError(f"Dropout needs a float dtype, got {dtype}")
        if not (0 < keep_prob <= 1 if p is None else 0 <= p < 1):
            raise ValueError(
                f"Dropout needs keep_prob in (0, 1] or p in [0, 1), got {keep_prob} and {p}"
            )
        self.keep_prob, self.p = keep_prob, p

    def construct(self, x: Tensor) -> Tensor:
        share = 1 - self.keep_prob if self.p is None else self.p
        return ops.dropout(x, share) if self.training and share else x

    def extend_repr(self) -> str:
        return f"keep_prob={self.keep_prob}" if self.p is None else f"p={self.p}"


class _ChannelDropout(Cell):
    """In training, it drops whole channels."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        _checks.fractions(p=p)
        self.p = p


class Dropout1d(_ChannelDropout):
    def construct(self, x: Tensor) -> Tensor:
        return ops.dropout1d(x, self.p, self.training)


class Dropout2d(_ChannelDropout):
    def construct(self, x: Tensor) -> Tensor:
        return ops.dropout2d(x, self.p, self.training)


class Dropout3d(_ChannelDropout):
    def construct(self, x: Tensor) -> Tensor:
        return ops.dropout3d(x, self.p, self.training)


class Identity(Cell):
    """It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def construct(self, input: Any) -> Any:
        return input


class Flatten(Cell):
    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def construct(self, x: Tensor) -> Tensor:
        return ops.flatten(x, start_dim=self.start_dim, end_dim=self.end_dim)


class Unflatten(Cell):
    def __init__(self, axis: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.axis, self.unflattened_size = axis, tuple(unflattened_size)

    def construct(self, input_x: Tensor) -> Tensor:
        axis = normal_axis(self.axis, input_x.ndim)
        return input_x.reshape(
            *input_x.shape[:axis], *self.unflattened_size, *input_x.shape[axis + 1 :]
        )


class OneHot(Cell):
    def __init__(
        self,
        axis: int = -1,
        depth: int = 1,
        on_value: float = 1.0,
        off_value: float = 0.0,
        dtype: DType = F32,
    ) -> None:
        super().__init__()
        self.axis, self.depth = axis, depth
        self.on_value, self.off_value = Tensor(on_value, dtype), Tensor(off_value, dtype)

    def construct(self, indices: Tensor) -> Tensor:
        return ops.one_hot(indices, self.depth, self.on_value, self.off_value, self.axis)
