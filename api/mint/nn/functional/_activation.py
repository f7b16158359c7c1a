"""Activations."""

from typing import Any

from msir import ops
from msir.dialects.dtypes import DType
from msir.ops import (
    gelu,
    hardshrink,
    hardsigmoid,
    hardswish,
    prelu,
    relu,
    sigmoid,
    softplus,
    softshrink,
    tanh,
)
from msir.ops._in_place import stored
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.tensor import Tensor

__all__ = [
    "elu", "elu_", "gelu", "glu", "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "hardtanh_",
    "leaky_relu", "log_softmax", "logsigmoid", "mish", "prelu", "relu", "relu6", "relu_", "selu",
    "sigmoid", "sigmoid_", "silu", "softmax", "softplus", "softshrink", "tanh", "threshold",
    "threshold_",
]  # fmt: skip


def _result(input: Tensor, y: Tensor, inplace: bool) -> Tensor:
    return stored(input, y) if inplace else y


def relu_(input: Tensor) -> Tensor:
    return relu(input, True)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    return _result(input, ops.relu6(input), inplace)


def leaky_relu(input: Tensor, negative_slope: Any = 0.01) -> Tensor:
    """Unlike `ops.leaky_relu`, the gradient at 0 is `negative_slope`."""
    return prelu(input, as_tensor(negative_slope, input.dtype))


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return _result(input, ops.elu(input, alpha), inplace)


def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    return elu(input, alpha, True)


def selu(input: Tensor) -> Tensor:
    return ops.selu(input)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return _result(input, ops.silu(input), inplace)


def mish(input: Tensor) -> Tensor:
    return ops.mish(input)


def sigmoid_(input: Tensor) -> Tensor:
    return input.sigmoid_()


def logsigmoid(input: Tensor) -> Tensor:
    return ops.logsigmoid(input)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    return ops.glu(input, dim)


def hardtanh(
    input: Tensor, min_val: Any = -1.0, max_val: Any = 1.0, inplace: bool = False
) -> Tensor:
    """Unlike `ops.hardtanh`, an element that equals a bound gets no gradient."""
    y = input.masked_fill(input <= min_val, min_val).masked_fill(input >= max_val, max_val)
    return _result(input, y, inplace)


def hardtanh_(input: Tensor, min_val: Any = -1, max_val: Any = 1) -> Tensor:
    return hardtanh(input, min_val, max_val, True)


def threshold(input: Tensor, threshold: Any, value: Any, inplace: bool = False) -> Tensor:
    return _result(input, ops.threshold(input, threshold, value), inplace)


def threshold_(input: Tensor, threshold: Any, value: Any) -> Tensor:
    return stored(input, ops.threshold(input, threshold, value))


def _class_axis(x: Tensor, dim: int | None) -> int:
    """The default is PyTorch's: the channel axis, where ranks 1 and 3 are taken to have no batch."""
    return int(x.ndim not in (0, 1, 3)) if dim is None else dim


def softmax(input: Tensor, dim: int | None = None, dtype: DType | None = None) -> Tensor:
    return ops.softmax(input, _class_axis(input, dim), dtype=dtype)


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    return ops.log_softmax(as_tensor(input, dtype), _class_axis(input, dim))
