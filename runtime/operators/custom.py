"""The forward semantics of the operators that enclose a user-defined gradient rule."""

from msir.dialects import ge
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.rules import composite


@composite(ge.BackwardPass)
def backward_pass(y: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return Tensor(False), *y, *y


@composite(ge.CustomGradient)
def custom_gradient(y: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return y
