"""Activations and normalisations."""

from typing import Any

from msir.dialects import ge
from msir.ops import function as ops
from msir.ops.operations._plain import plain
from msir.ops.primitive import Primitive
from msir.runtime.functions.promotion import widened
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply, apply_all

__all__ = [
    "CeLU", "Elu", "FastGeLU", "GLU", "GeLU", "Gelu", "HShrink", "HSigmoid", "HSwish",
    "L2Normalize", "LRN", "LayerNorm", "LogSoftmax", "Mish", "PReLU", "ReLU", "ReLU6", "RmsNorm",
    "SeLU", "Sigmoid", "SoftShrink", "Softmax", "Softplus", "Softsign",
]  # fmt: skip


def _gelu(input: Tensor) -> Tensor:
    """The approximation by tanh."""
    return ops.gelu(input, "tanh")


def _softplus(input_x: Tensor) -> Tensor:
    return apply(ge.Softplus, input_x)


ReLU = plain("ReLU", ops.relu)
ReLU6 = plain("ReLU6", ops.relu6)
PReLU = plain("PReLU", ops.prelu)
SeLU = plain("SeLU", ops.selu)
GeLU = plain("GeLU", _gelu)
Gelu = plain("Gelu", _gelu)
FastGeLU = plain("FastGeLU", ops.fast_gelu)
Sigmoid = plain("Sigmoid", ops.sigmoid)
HSigmoid = plain("HSigmoid", ops.hardsigmoid)
HSwish = plain("HSwish", ops.hardswish)
Mish = plain("Mish", ops.mish)
Softplus = plain("Softplus", _softplus)
Softsign = plain("Softsign", ops.softsign)


class Elu(Primitive):
    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def __call__(self, input_x: Tensor) -> Tensor:
        return ops.elu(input_x, self.alpha)


class CeLU(Primitive):
    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def __call__(self, x: Tensor) -> Tensor:
        return ops.celu(x, self.alpha)


class HShrink(Primitive):
    def __init__(self, lambd: float = 0.5) -> None:
        self.lambd = lambd

    def __call__(self, input: Tensor) -> Tensor:
        return ops.hardshrink(input, self.lambd)


class SoftShrink(Primitive):
    def __init__(self, lambd: float = 0.5) -> None:
        self.lambd = lambd

    def __call__(self, input: Tensor) -> Tensor:
        return ops.softshrink(input, self.lambd)


class GLU(Primitive):
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def __call__(self, x: Tensor) -> Tensor:
        return ops.glu(x, self.axis)


class Softmax(Primitive):
    def __init__(self, axis: Any = -1) -> None:
        self.axis = axis

    def __call__(self, input: Tensor) -> Tensor:
        return ops.softmax(input, self.axis)


class LogSoftmax(Primitive):
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def __call__(self, logits: Tensor) -> Tensor:
        return ops.log_softmax(logits, self.axis)


class L2Normalize(Primitive):
    """`x` over its length along `axis`, whose square counts as at least `epsilon`."""

    def __init__(self, axis: Any = 0, epsilon: float = 1e-4) -> None:
        self.axis, self.epsilon = axis, epsilon

    def __call__(self, x: Tensor) -> Tensor:
        squares = ops.square(widened(x)).sum(self.axis, None, True)
        return (x / ops.sqrt(ops.maximum(squares, self.epsilon))).astype(x.dtype)


class LRN(Primitive):
    def __init__(
        self,
        depth_radius: int = 5,
        bias: float = 1.0,
        alpha: float = 1.0,
        beta: float = 0.5,
        norm_region: str = "ACROSS_CHANNELS",
    ) -> None:
        self.depth_radius = depth_radius
        self.bias = bias
        self.alpha = alpha
        self.beta = beta
        self.norm_region = norm_region

    def __call__(self, x: Tensor) -> Tensor:
        return ops.lrn(x, self.depth_radius, self.bias, self.alpha, self.beta, self.norm_region)


class RmsNorm(Primitive):
    def __init__(self, epsilon: float = 1e-6) -> None:
        self.epsilon = epsilon

    def __call__(self, x: Tensor, gamma: Tensor) -> tuple[Tensor, Tensor]:
        return ops.rms_norm(x, gamma, self.epsilon)


class LayerNorm(Primitive):
    """The result, the mean and the variance."""

    def __init__(
        self, begin_norm_axis: int = 1, begin_params_axis: int = 1, epsilon: float = 1e-7
    ) -> None:
        self.begin_norm_axis = begin_norm_axis
        self.begin_params_axis = begin_params_axis
        self.epsilon = epsilon

    def __call__(self, input_x: Tensor, gamma: Tensor, beta: Tensor) -> tuple[Tensor, ...]:
        y, mean, variance = apply_all(
            ge.LayerNorm,
            *map(widened, (input_x, gamma, beta)),
            begin_norm_axis=self.begin_norm_axis,
            begin_params_axis=self.begin_params_axis,
            epsilon=self.epsilon,
        )
        return y.astype(input_x.dtype), mean, variance
