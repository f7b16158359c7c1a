"""MindSpore's Tensor methods take NumPy's names for their arguments, and PyTorch's too."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_SYNONYMS = (("axis", "dim", "dims"), ("keepdims", "keep_dims", "keepdim"))


def any_spelling(function: Function) -> Function:
    """Let `function` take each of its keyword arguments under any of its synonyms."""
    code = inspect.unwrap(function).__code__
    own = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    renamed = {
        other: name
        for group in _SYNONYMS
        for name in group
        if name in own
        for other in group
        if other not in own
    }
    return _respelt(function, renamed) if renamed else function


def also_called(**synonyms: str) -> Callable[[Function], Function]:
    """Let a function take each of these keyword arguments under a second name."""
    renamed = {other: name for name, other in synonyms.items()}
    return lambda function: _respelt(function, renamed)


def _respelt(function: Function, renamed: dict[str, str]) -> Function:
    @functools.wraps(function)
    def method(*args: Any, **kwargs: Any) -> Any:
        if not kwargs:
            return function(*args)
        respelt = {renamed.get(name, name): value for name, value in kwargs.items()}
        if len(respelt) != len(kwargs):
            raise TypeError(f"{function.__name__}() got one argument under two names")
        return function(*args, **respelt)

    return cast(Function, method)
