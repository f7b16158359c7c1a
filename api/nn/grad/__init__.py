"""Products of a Jacobian with a vector, as Cells."""

from collections.abc import Callable
from typing import Any

from msir.common import jvp, vjp
from msir.nn.cell import Cell

__all__ = ["Jvp", "Vjp"]


class Jvp(Cell):
    """Called with the inputs and then a direction, it gives `fn`'s result and its derivative."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        super().__init__()
        self.fn = fn

    def construct(self, *args: Any) -> Any:
        return jvp(self.fn, args[:-1], args[-1])


class Vjp(Cell):
    """Called with the inputs and then the result's gradient, it gives the result and their gradients."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        super().__init__()
        self.fn = fn

    def construct(self, *args: Any) -> Any:
        value, pullback = vjp(self.fn, *args[:-1])
        gradients = pullback(args[-1])
        return value, gradients[0] if len(args) == 2 else gradients
