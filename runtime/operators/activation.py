"""Activations. Most have a gradient of their own, which is cheaper and stays finite."""

import math

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Shape, Spec
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.promotion import to_float, widened
from msir.runtime.functions.reduction import never_empty
from msir.runtime.operators.axes import total
from msir.runtime.operators.complex_numbers import conjugate
from msir.runtime.operators.error_function import normal_distribution
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.rules import composite, gradient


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


def _below_peak(x: Tensor, axes: Shape) -> Tensor:
    wide = widened(x)
    candidates = never_empty(wide, axes, -math.inf)
    return wide - apply(ge.ReduceMax, candidates, axes, keep_dims=True)


@composite(ge.SoftmaxV2)
def softmax(x: Tensor, axes: Shape, result: Spec) -> Tensor:
    weights = f.exp(_below_peak(x, axes))
    # The total is from 1 to the count of weights, so its reciprocal is always a normal number.
    return (weights * (1 / total(weights, axes))).astype(result.dtype)


@gradient(ge.SoftmaxV2)
def softmax_gradient(dy: Tensor, y: Tensor, axes: Shape) -> Tensor:
    return y * (dy - total(dy * y, axes))


@composite(ge.LogSoftmaxV2)
def log_softmax(logits: Tensor, axes: Shape) -> Tensor:
    shifted = _below_peak(logits, axes)
    return (shifted - f.log(total(f.exp(shifted), axes))).astype(logits.dtype)


@gradient(ge.LogSoftmaxV2)
def log_softmax_gradient(dy: Tensor, y: Tensor, axes: Shape) -> Tensor:
    return dy - f.exp(y) * total(dy, axes)


@composite(ge.ReluGrad)
def relu_grad(gradients: Tensor, features: Tensor) -> Tensor:
    return relu_gradient(gradients, features)


@composite(ge.SigmoidGrad, ge.TanhGrad)
def squashing_grad(node: ge.Node, y: Tensor, dy: Tensor, complex_conj: bool) -> Tensor:
    wide = widened(conjugate(y) if complex_conj else y)
    slope = wide * (1 - wide) if node.operator is ge.SigmoidGrad else (1 - wide) * (1 + wide)
    return (dy * slope).astype(dy.dtype)


@composite(ge.SoftplusGrad)
def softplus_grad(gradients: Tensor, features: Tensor) -> Tensor:
    return softplus_gradient(gradients, widened(features)).astype(features.dtype)


@composite(ge.SoftmaxGrad)
def softmax_grad(softmax: Tensor, grad_softmax: Tensor, axes: Shape) -> Tensor:
    return softmax_gradient(widened(grad_softmax), widened(softmax), axes).astype(softmax.dtype)


@composite(ge.LogSoftmaxGrad)
def log_softmax_grad(grad: Tensor, x: Tensor, axis: Shape) -> Tensor:
    return log_softmax_gradient(widened(grad), widened(x), axis).astype(x.dtype)


@composite(ge.Relu6)
def relu6(x: Tensor) -> Tensor:
    return f.minimum(f.maximum(x, 0), 6)


@gradient(ge.Relu6)
def relu6_gradient(dy: Tensor, x: Tensor) -> Tensor:
    """MindSpore passes the gradient at 6, unlike GE's Relu6Grad."""
    return f.where((x > 0) & (x <= 6), dy, 0)


@composite(ge.Relu6Grad)
def relu6_grad(gradients: Tensor, features: Tensor) -> Tensor:
    return f.where((features > 0) & (features < 6), gradients, 0)


@composite(ge.LeakyRelu)
def leaky_relu(x: Tensor, negative_slope: float) -> Tensor:
    return leaky_relu_grad(x, x, negative_slope)


@composite(ge.LeakyReluGrad)
def leaky_relu_grad(gradients: Tensor, features: Tensor, negative_slope: float) -> Tensor:
    leaked = (widened(gradients) * negative_slope).astype(gradients.dtype)
    return f.where(features > 0, gradients, leaked)


@composite(ge.PRelu)
def prelu(node: ge.Node, x: Tensor, weight: Tensor) -> Tensor:
    return f.where(x > 0, x, x * weight.reshape(ge.PRelu.aligned(node, x.shape, weight.shape)))


@composite(ge.Elu)
def elu(x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    wide = widened(x) if x.dtype.is_float else x.astype(t.F64)
    # The side that is not chosen must stay finite, or its gradient would be 0 * inf.
    below = f.expm1(f.where(wide > 0, 0, wide) * input_scale) * (alpha * scale)
    return f.where(wide > 0, wide * scale, below).astype(x.dtype)


@composite(ge.EluGrad)
def elu_grad(grads: Tensor, activations: Tensor) -> Tensor:
    return f.where(activations > 0, grads, (grads * (widened(activations) + 1)).astype(grads.dtype))


@composite(ge.Selu)
def selu(x: Tensor) -> Tensor:
    return elu(x, alpha=1.6732632423543772, scale=1.0507009873554805, input_scale=1)


_GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR


def _gelu_gate(x: Tensor) -> Tensor:
    """`(1 + tanh(u)) / 2` is `sigmoid(2 * u)`, which does not cancel for negative `x`."""
    return f.sigmoid(x * (_GELU_LINEAR + _GELU_CUBIC * (x * x)))


@composite(ge.Gelu)
def gelu(x: Tensor) -> Tensor:
    wide = widened(x)
    return (wide * _gelu_gate(wide)).astype(x.dtype)


@composite(ge.GeluGrad)
@gradient(ge.Gelu)
def gelu_gradient(dy: Tensor, x: Tensor) -> Tensor:
    wide = widened(x)
    gate = _gelu_gate(wide)
    slope = gate + gate * (1 - gate) * wide * (_GELU_LINEAR + 3 * _GELU_CUBIC * (wide * wide))
    return (dy * slope).astype(x.dtype)


@composite(ge.GeluV2)
def gelu_v2(x: Tensor, approximate: str) -> Tensor:
    if approximate == "tanh":
        return gelu(x)
    wide = widened(x)
    return (wide * normal_distribution(wide)).astype(x.dtype)


@gradient(ge.GeluV2)
def gelu_v2_gradient(dy: Tensor, x: Tensor, approximate: str) -> Tensor:
    if approximate == "tanh":
        return gelu_gradient(dy, x)
    wide = widened(x)
    density = f.exp(-0.5 * wide * wide) * (1 / math.sqrt(2 * math.pi))
    return dy * (normal_distribution(wide) + wide * density)


@composite(ge.Swish)
def swish(x: Tensor, scale: float) -> Tensor:
    wide = widened(x)
    return (wide * f.sigmoid(wide * scale)).astype(x.dtype)


@gradient(ge.Swish)
def swish_gradient(dy: Tensor, x: Tensor, scale: float) -> Tensor:
    scaled = widened(x) * scale
    gate = f.sigmoid(scaled)
    return dy * gate * (1 + scaled * (1 - gate))


@composite(ge.HardSigmoid)
def hard_sigmoid(input_x: Tensor, alpha: float, beta: float, result: Spec) -> Tensor:
    line = widened(to_float(input_x)) * alpha + beta
    return f.minimum(f.maximum(line, 0), 1).astype(result.dtype)


@gradient(ge.HardSigmoid)
def hard_sigmoid_gradient(dy: Tensor, input_x: Tensor, alpha: float, beta: float) -> Tensor:
    line = widened(to_float(input_x)) * alpha + beta
    return f.where((line > 0) & (line < 1), widened(dy) * alpha, 0)


@composite(ge.HardSwish)
def hard_swish(x: Tensor) -> Tensor:
    wide = widened(x)
    return (wide * (relu6(wide + 3) / 6)).astype(x.dtype)


@gradient(ge.HardSwish)
def hard_swish_gradient(dy: Tensor, x: Tensor) -> Tensor:
    return f.where(x < -3, 0, f.where(x > 3, dy, dy * (widened(x) / 3 + 0.5)))
