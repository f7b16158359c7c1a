"""The base of operator objects, and functions that run at compile time."""

import functools
from collections.abc import Callable
from typing import Any

from msir.runtime.cell import Primitive
from msir.runtime.graph import current_graph

__all__ = ["Primitive", "constexpr"]


def constexpr(
    fn: Callable[..., Any] | None = None,
    get_instance: bool = True,
    name: str | None = None,
    reuse_result: bool = True,
    check: bool = True,
) -> Any:
    """Run `fn` as plain Python while compiling. Its arguments must be constants.

    Every call is computed, which `reuse_result` allows. Without `check`, a call with variable
    arguments is compiled like any other. Without `get_instance`, this gives a maker of the function.
    """
    if fn is None:
        return functools.partial(
            constexpr, get_instance=get_instance, name=name, reuse_result=reuse_result, check=check
        )

    @functools.wraps(fn)
    def at_compile_time(*args: Any, **kwargs: Any) -> Any:
        graph = current_graph()
        if graph is None:
            return fn(*args, **kwargs)
        return (
            graph.call(fn, *args, **kwargs)
            if not check and graph.varies(args, kwargs)
            else graph.call_on_constants(fn, *args, **kwargs)
        )

    at_compile_time.__name__ = name or fn.__name__
    return at_compile_time if get_instance else lambda: at_compile_time
