"""Variable updates. Each returns the new value, which the graph's builder passes to the next."""

from msir.dialects import ge
from msir.dialects.dtypes import Array
from msir.runtime.functions.promotion import widened
from msir.runtime.tensor import Tensor, wrap
from msir.runtime.tensor.rules import composite


@composite(ge.Variable)
def variable(x: Tensor | None, value: Array) -> Tensor:
    return wrap(value) if x is None else x


@composite(ge.Assign)
def assign(value: Tensor) -> Tensor:
    return value


@composite(ge.AssignAdd)
def assign_add(ref: Tensor, value: Tensor) -> Tensor:
    return ref + value


@composite(ge.AssignSub)
def assign_sub(var: Tensor, value: Tensor) -> Tensor:
    return var - value


@composite(ge.ApplyGradientDescent)
def gradient_descent(var: Tensor, alpha: Tensor, delta: Tensor) -> Tensor:
    return (var - widened(alpha).reshape(()) * delta).astype(var.dtype)


@composite(ge.NoOp)
def no_op() -> list[Tensor]:
    return []
