"""Declaring the dynamic shapes of a function's arguments."""

import inspect
from collections.abc import Callable
from typing import Any

from msir.common.api import CompiledFunction
from msir.lowering.driver.declarations import DECLARED
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.placeholder import Symbol

__all__ = ["Symbol", "enable_dynamic"]


def enable_dynamic(**kwargs: Any) -> Callable[[Any], Any]:
    """A decorator, above or below `jit`, that gives a placeholder for each parameter it names."""
    for name, value in kwargs.items():
        items = value if isinstance(value, tuple | list) else [value]
        if not all(isinstance(item, Tensor) for item in items):
            raise TypeError(
                f"enable_dynamic needs a Tensor, or a tuple or list of them, for '{name}', got {value!r}"
            )

    def declare(function: Any) -> Any:
        if unknown := kwargs.keys() - inspect.signature(function).parameters.keys():
            raise ValueError(f"enable_dynamic names {sorted(unknown)}, which are not parameters")
        if isinstance(function, CompiledFunction):
            return function._declaring(kwargs)
        setattr(function, DECLARED, {**getattr(function, DECLARED, {}), **kwargs})
        return function

    return declare
