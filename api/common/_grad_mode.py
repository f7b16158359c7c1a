"""Switching gradients off for a block of code."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from msir.runtime.tensor import mode_scopes
from msir.runtime.tensor.core import current_modes
from msir.runtime.tensor.graph import call


class _no_grad:
    """A context manager and a decorator. What is computed within it is a constant to gradients.

    A write within it is not differentiated either, so the Tensor stays the same variable.
    """

    def __enter__(self) -> None:
        mode_scopes.enter(gradients=False)

    def __exit__(self, *error: object) -> None:
        mode_scopes.leave()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def scoped(*args: Any, **kwargs: Any) -> Any:
            with mode_scopes.using(current_modes()._replace(gradients=False)):
                return call(function, *args, **kwargs)

        return scoped
