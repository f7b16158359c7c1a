"""MindSpore's Tensor methods take NumPy's names for their arguments, and PyTorch's too."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_SYNONYMS = (("axis", "dim", "dims"), ("keepdims", "keep_dims", "keepdim"))


def any_spelling(function: Function) -> Function:
    """Let `function` take each of its keyword arguments under any of its synonyms."""
    code = function.__code__
    own = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    renamed = {
        other: name
        for group in _SYNONYMS
        for name in group
        if name in own
        for other in group
        if other not in own
    }
    if not renamed:
        return function

    @functools.wraps(function)
    def method(*args: Any, **kwargs: Any) -> Any:
        respelt = {renamed.get(name, name): value for name, value in kwargs.items()}
        if len(respelt) != len(kwargs):
            raise TypeError(f"{function.__name__}() got one argument under two names")
        return function(*args, **respelt)

    return cast(Function, method)
