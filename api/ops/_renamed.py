"""MindSpore often gives the same inputs other names under another spelling of an operator."""

import functools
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


def also_named(function: Callable[..., Any], **others: str) -> Callable[..., Any]:
    """`function`, where each keyword of `others` also stands for the parameter that it names."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        for other in others.keys() & kwargs.keys():
            if others[other] in kwargs:
                raise TypeError(f"'{other}' and '{others[other]}' are the same argument")
            kwargs[others[other]] = kwargs.pop(other)
        return function(*args, **kwargs)

    return call
