"""Activations, and the backward operators of those that `ge` has whole."""

import math
from typing import Any

from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.lowering.importers.torch.operators.elementwise import clamp, pointwise
from msir.lowering.importers.torch.table import Scalar, at_least_vector, axis_in, pullback, rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.promotion import as_tensor, widened
from msir.runtime.operators.axes import along, sliced, total
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

pointwise("relu", f.relu)
pointwise("relu6", lambda x: apply(ge.Relu6, x))
pointwise("selu", lambda x: apply(ge.Selu, x))
pointwise("silu", lambda x: apply(ge.Swish, x))
pointwise("mish", lambda x: x * f.tanh(apply(ge.Softplus, x)))
pointwise("hardswish", lambda x: apply(ge.HardSwish, x))
pointwise("hardsigmoid", lambda x: apply(ge.Relu6, x + 3) / 6)
pointwise("log_sigmoid", lambda x: -apply(ge.Softplus, -x))
pointwise("threshold", lambda x, threshold, value: f.where(x <= threshold, value, x))
pointwise("threshold_backward", lambda dy, x, threshold: f.where(x <= threshold, 0, dy))
pointwise("sigmoid_backward", lambda dy, y: dy * (1 - y) * y)
pointwise("tanh_backward", lambda dy, y: dy * (1 - y * y))
pointwise("leaky_relu", lambda x, slope=0.01: f.where(x > 0, x, x * slope))


@rule("hardtanh")
def hardtanh(x: Tensor, min_val: Scalar = -1, max_val: Scalar = 1, *, result: DType) -> Tensor:
    return clamp(x, min_val, max_val, result=result)


@rule("elu")
def elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    wide = widened(x)
    return f.where(wide > 0, wide, f.expm1(f.minimum(wide, 0) * input_scale) * alpha) * scale


@rule("celu")
def celu(x: Tensor, alpha: float = 1) -> Tensor:
    return elu(x, alpha, 1, 1 / alpha)


@rule("gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return apply(ge.GeluV2, x, approximate=approximate)


@rule("gelu_backward")
def gelu_backward(dy: Tensor, x: Tensor, *, approximate: str = "none") -> Tensor:
    return pullback(lambda x: gelu(x, approximate=approximate), dy, widened(x))[0]


@rule("softplus")
def softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    wide = widened(x)
    return f.where(wide * beta > threshold, wide, apply(ge.Softplus, wide * beta) / beta)


@rule("prelu")
def prelu(x: Tensor, weight: Tensor) -> Tensor:
    return f.where(x > 0, x, x * (along(weight, 1, x.ndim) if x.ndim > 1 else weight.reshape(())))


@rule("glu")
def glu(x: Tensor, dim: int = -1) -> Tensor:
    axis = axis_in(x, dim)
    half, wide = x.shape[axis] // 2, widened(x)
    return sliced(wide, axis, 0, half) * f.sigmoid(sliced(wide, axis, half, None))


def _along(operator: type[ge.Operator], x: Tensor, dim: int, result: DType) -> Tensor:
    rows = at_least_vector(as_tensor(x, result))
    return apply(operator, rows, axes=(axis_in(x, dim),)).reshape(x.shape)


@rule("_softmax softmax.int")
def softmax(x: Tensor, dim: int, widens: Any = None, *, result: DType) -> Tensor:
    return _along(ge.SoftmaxV2, x, dim, result)


@rule("_log_softmax log_softmax.int")
def log_softmax(x: Tensor, dim: int, widens: Any = None, *, result: DType) -> Tensor:
    return _along(ge.LogSoftmaxV2, x, dim, result)


@rule("_safe_softmax")
def safe_softmax(x: Tensor, dim: int, *, result: DType) -> Tensor:
    """A row that is all -inf gives zeros."""
    is_hidden = (x == -math.inf).all(dim, True)
    return f.where(is_hidden, 0, softmax(f.where(is_hidden, 0, x), dim, result=result))


@rule("_softmax_backward_data")
def softmax_backward(dy: Tensor, y: Tensor, dim: int) -> Tensor:
    dy, y = widened(dy), widened(y)
    return y * (dy - total(dy * y, [dim] if y.ndim else []))


@rule("_log_softmax_backward_data")
def log_softmax_backward(dy: Tensor, y: Tensor, dim: int) -> Tensor:
    dy, y = widened(dy), widened(y)
    return dy - f.exp(y) * total(dy, [dim] if y.ndim else [])
