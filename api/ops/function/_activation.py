"""The non-linear functions of neural networks."""

from typing import Any

from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.dialects.ge.shapes import normal_axis
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.arithmetic import sigmoid
from msir.runtime.functions.creation import as_shape
from msir.runtime.functions.promotion import as_tensor, to_float, widened
from msir.runtime.functions.windows import per_channel
from msir.runtime.tensor import Tensor, overwrite
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.fusion import fused

__all__ = [
    "celu", "elu", "fast_gelu", "gelu", "glu", "hardshrink", "hardsigmoid", "hardswish", "hardtanh",
    "leaky_relu", "log_softmax", "logsigmoid", "mish", "prelu", "relu", "relu6", "selu", "sigmoid",
    "silu", "soft_shrink", "softmax", "softmin", "softplus", "softshrink", "softsign", "swiglu",
    "tanhshrink", "threshold",
]  # fmt: skip


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    y = f.relu(input)
    if not inplace:
        return y
    overwrite(input, y)
    return input


def relu6(x: Tensor) -> Tensor:
    return apply(ge.Relu6, x)


@fused
def leaky_relu(input: Tensor, alpha: Any = 0.2) -> Tensor:
    """At 0 the gradient is the mean of the two slopes, as in MindSpore."""
    slope = as_tensor(alpha, input.dtype)
    slopes = f.where(input > 0, 1, f.where(input == 0, (1 + slope) / 2, slope))
    return input * slopes.astype(input.dtype)


@fused
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    slope = weight.reshape(()) if weight.size == 1 else per_channel(weight, input)
    return f.where(input > 0, input, input * slope)


def elu(input_x: Tensor, alpha: float = 1.0) -> Tensor:
    return apply(ge.Elu, input_x, alpha=float(alpha))


@fused
def celu(x: Tensor, alpha: float = 1.0) -> Tensor:
    if alpha == 0:
        raise ValueError("celu needs an alpha other than 0")
    return f.where(x > 0, x, alpha * f.expm1(f.where(x > 0, 0, x) / alpha))


def selu(input_x: Tensor) -> Tensor:
    return apply(ge.Selu, input_x)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    return apply(ge.GeluV2, input, approximate=approximate)


@fused
def fast_gelu(x: Tensor) -> Tensor:
    return x * sigmoid(1.702 * x)


def silu(input: Tensor) -> Tensor:
    return apply(ge.Swish, input)


@fused
def mish(x: Tensor) -> Tensor:
    return x * f.tanh(apply(ge.Softplus, x))


def hardsigmoid(input: Tensor) -> Tensor:
    return apply(ge.HardSigmoid, to_float(input), alpha=1 / 6).astype(input.dtype)


def hardswish(input: Tensor) -> Tensor:
    return apply(ge.HardSwish, to_float(input)).astype(input.dtype)


def hardtanh(input: Tensor, min_val: Any = -1.0, max_val: Any = 1.0) -> Tensor:
    return f.minimum(f.maximum(input, min_val), max_val).astype(input.dtype)


@fused
def hardshrink(input: Tensor, lambd: Any = 0.5) -> Tensor:
    return f.where(abs(input) <= lambd, 0, input)


@fused
def softshrink(input: Tensor, lambd: Any = 0.5) -> Tensor:
    return f.where(abs(input) <= lambd, 0, input - f.sign(input) * lambd)


soft_shrink = softshrink


@fused
def tanhshrink(input: Tensor) -> Tensor:
    if not input.dtype.is_float:
        return input - f.tanh(input)
    x = widened(input)
    # Near 0 the difference cancels. Lambert's continued fraction gives tanh(x) = x / (1 + rest),
    # so the difference is x * rest / (1 + rest). Nine levels reach Float64's precision below 1.
    is_small = abs(x) < 1
    small = f.where(is_small, x, 0)
    square = small * small
    rest = square / 19
    for odd in range(17, 1, -2):
        rest = square / (odd + rest)
    return f.where(is_small, small * rest / (1 + rest), x - f.tanh(x)).astype(input.dtype)


def threshold(input: Tensor, thr: Any, value: Any) -> Tensor:
    return f.where(input > thr, input, as_tensor(value, input.dtype))


@fused
def softplus(input: Tensor, beta: Any = 1, threshold: Any = 20) -> Tensor:
    scaled = to_float(input) * beta
    return f.where(scaled > threshold, input, apply(ge.Softplus, scaled) / beta)


@fused
def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


@fused
def logsigmoid(x: Tensor) -> Tensor:
    return -apply(ge.Softplus, -x)


def glu(x: Tensor, axis: int = -1) -> Tensor:
    values, gates = _halves(x, axis)
    return values * sigmoid(gates)


def swiglu(input: Tensor, dim: int = -1) -> Tensor:
    gates, values = _halves(input, dim)
    return silu(gates) * values


def _halves(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    axis = normal_axis(axis, x.ndim)
    half, odd = divmod(x.shape[axis], 2)
    if odd:
        raise ValueError(f"a gate needs an even extent along axis {axis}, got shape {x.shape}")
    before = (slice(None),) * axis
    return x[(*before, slice(half))], x[(*before, slice(half, None))]


def softmax(input: Tensor, axis: Any = -1, *, dtype: DType | None = None) -> Tensor:
    x = as_tensor(input, dtype)
    if x.ndim:
        return apply(ge.SoftmaxV2, x, axes=as_shape(axis))
    return softmax(x.flatten(), axis).reshape(())


def softmin(x: Tensor, axis: Any = -1, *, dtype: DType | None = None) -> Tensor:
    return softmax(-as_tensor(x, dtype), axis)


def log_softmax(logits: Tensor, axis: int = -1) -> Tensor:
    return apply(ge.LogSoftmaxV2, logits, axes=(axis,))
