"""Gradient rules of the operators that automatic differentiation inserts."""

from msir.dialects import ge
from msir.dialects.dtypes import Array
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply, apply_all
from msir.runtime.tensor.rules import composite, gradient, kernel


@kernel(ge.StopGradient)
def stop_gradient(x: Array) -> Array:
    return x


@gradient(ge.StopGradient)
def no_gradient() -> None:
    return None


@composite(ge.StraightThrough)
def straight_through(x: Tensor) -> Tensor:
    return x


@gradient(ge.StraightThrough)
def straight_through_gradient(dy: Tensor) -> tuple[None, Tensor]:
    return None, dy


@gradient(ge.Watch)
def watch_gradient(dy: Tensor) -> Tensor:
    return dy


@gradient(ge.StackPush)
def push_gradient(dy: Tensor) -> tuple[Tensor, ...]:
    return apply_all(ge.StackPop, dy)[:2]


@gradient(ge.StackPop)
def pop_gradient(dy: tuple[Tensor, ...]) -> Tensor:
    return apply(ge.StackPush, dy[0], dy[1])
