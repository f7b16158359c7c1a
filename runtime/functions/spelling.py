"""MindSpore's Tensor methods take NumPy's names for their arguments, and PyTorch's too."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")

_SYNONYMS = (("axis", "dim", "dims"), ("keepdims", "keep_dims", "keepdim"))


def any_spelling(function: Callable[..., Result]) -> Callable[..., Result]:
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
    def method(*args: Any, **kwargs: Any) -> Result:
        respelt = {renamed.get(name, name): value for name, value in kwargs.items()}
        if len(respelt) != len(kwargs):
            raise TypeError(f"{function.__name__}() got one argument under two names")
        return function(*args, **respelt)

    return method
