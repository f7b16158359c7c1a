"""The activations that recurrent and fused operators choose by name."""

from collections.abc import Callable, Iterator
from functools import partial

from msir.dialects import ge
from msir.lowering.importers.core.rules import chosen, constant
from msir.lowering.importers.onnx.operators.elementwise import clip, elu, leaky_relu
from msir.runtime.functions.arithmetic import where
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

Activation = Callable[[Tensor], Tensor]


def _clip(x: Tensor, low: float, high: float) -> Tensor:
    return clip(x, constant(low, x.dtype), constant(high, x.dtype))


_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[float, ...]]] = {
    "": (Tensor.copy, ()),
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1.0, 0.0)),
    "clip": (_clip, (float("-inf"), float("inf"))),
    "elu": (elu, (1.0,)),
    "hardsigmoid": (lambda x, alpha, beta: _clip(x * alpha + beta, 0, 1), (0.2, 0.5)),
    "hardswish": (partial(apply, ge.HardSwish), ()),
    "leakyrelu": (leaky_relu, (0.01,)),
    "relu": (partial(apply, ge.Relu), ()),
    "scaledtanh": (lambda x, alpha, beta: apply(ge.Tanh, x * beta) * alpha, (1.0, 1.0)),
    "selu": (lambda x, alpha, gamma: elu(x, alpha) * gamma, (1.6732632, 1.050701)),
    "sigmoid": (partial(apply, ge.Sigmoid), ()),
    "softplus": (partial(apply, ge.Softplus), ()),
    "softsign": (lambda x: x / (1 + abs(x)), ()),
    "tanh": (partial(apply, ge.Tanh), ()),
    "thresholdedrelu": (lambda x, alpha: where(x > alpha, x, 0), (1.0,)),
}
"""Each function, and the defaults of its parameters."""


def activation_of(
    name: str, alphas: Iterator[float], betas: Iterator[float] | None = None
) -> Activation:
    """It draws only the parameters that it has. Without `betas`, the second follows the first."""
    function, defaults = chosen("the activation", name.lower(), _ACTIVATIONS)
    numbers = [*map(next, (alphas, betas or alphas), defaults)]
    return lambda x: function(x, *numbers)
