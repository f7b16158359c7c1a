"""Activations. Each has a gradient of its own, which is cheaper and stays finite."""

from msir.dialects import ge
from msir.dialects.dtypes import Shape, Spec
from msir.runtime.dispatch import apply
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.promotion import widened
from msir.runtime.rules import composite, gradient
from msir.runtime.tensor import Tensor


@composite(ge.Relu)
def relu(x: Tensor) -> Tensor:
    return f.maximum(x, 0)


@gradient(ge.Relu)
def relu_gradient(dy: Tensor, y: Tensor) -> Tensor:
    return f.where(y > 0, dy, 0)


@composite(ge.Sigmoid)
def sigmoid(x: Tensor) -> Tensor:
    return (1 / (1 + f.exp(-widened(x)))).astype(x.dtype)


@gradient(ge.Sigmoid)
def sigmoid_gradient(dy: Tensor, y: Tensor) -> Tensor:
    return dy * y * (1 - y)


@composite(ge.Softplus)
def softplus(x: Tensor) -> Tensor:
    wide = widened(x)
    return (f.maximum(wide, 0) + f.log1p(f.exp(-abs(wide)))).astype(x.dtype)


@gradient(ge.Softplus)
def softplus_gradient(dy: Tensor, x: Tensor) -> Tensor:
    return dy * f.sigmoid(x)


def _total(x: Tensor, axes: Shape) -> Tensor:
    return apply(ge.ReduceSum, x, axes, keep_dims=True)


def _below_peak(x: Tensor, axes: Shape) -> Tensor:
    wide = widened(x)
    return wide - apply(ge.ReduceMax, wide, axes, keep_dims=True) if x.size else wide


@composite(ge.SoftmaxV2)
def softmax(x: Tensor, axes: Shape, result: Spec) -> Tensor:
    weights = f.exp(_below_peak(x, axes))
    return (weights / _total(weights, axes)).astype(result.dtype)


@gradient(ge.SoftmaxV2)
def softmax_gradient(dy: Tensor, y: Tensor, axes: Shape) -> Tensor:
    return y * (dy - _total(dy * y, axes))


@composite(ge.LogSoftmaxV2)
def log_softmax(logits: Tensor, axes: Shape) -> Tensor:
    shifted = _below_peak(logits, axes)
    return (shifted - f.log(_total(f.exp(shifted), axes))).astype(logits.dtype)


@gradient(ge.LogSoftmaxV2)
def log_softmax_gradient(dy: Tensor, y: Tensor, axes: Shape) -> Tensor:
    return dy - f.exp(y) * _total(dy, axes)
