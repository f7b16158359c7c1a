"""MindSpore often gives the same inputs other names under another spelling of an operator."""

import inspect
from collections.abc import Callable
from typing import Any


def renamed(function: Callable[..., Any], names: str) -> Callable[..., Any]:
    """`function`, with `names` for its first parameters, and without the others."""
    own = inspect.signature(function).parameters.values()
    signature = inspect.Signature(
        [parameter.replace(name=name) for parameter, name in zip(own, names.split())]
    )

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*signature.bind(*args, **kwargs).args)

    vars(call)["__signature__"] = signature
    call.__doc__ = function.__doc__
    return call
