"""The base of operator objects, and functions that run at compile time."""

import functools
from collections.abc import Callable
from typing import Any, Self

from msir.runtime import cell
from msir.runtime.tensor.graph import current_graph

__all__ = ["Primitive", "constexpr"]


class Primitive(cell.Primitive):
    """An operator as an object: its attributes go to `__init__`, and its inputs to the call.

    `shard`, `recompute` and `set_device` say how a device should run it, and change no result.
    """

    @property
    def attrs(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def add_prim_attr(self, name: str, value: Any) -> Self:
        setattr(self, name, value)
        return self

    def del_prim_attr(self, name: str) -> Self:
        if name in self.attrs:
            delattr(self, name)
        return self

    def set_prim_instance_name(self, instance_name: str) -> Self:
        return self.add_prim_attr("instance_name", instance_name)

    def shard(self, in_strategy: Any = None, out_strategy: Any = None) -> Self:
        self.add_prim_attr("in_strategy", in_strategy)
        return self.add_prim_attr("out_strategy", out_strategy)

    def recompute(self, mode: bool = True) -> Self:
        return self.add_prim_attr("recomputed", mode)

    def set_device(self, device_target: str) -> Self:
        return self.add_prim_attr("primitive_target", device_target)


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
        if not check and graph.varies(args, kwargs):
            return graph.call(fn, *args, **kwargs)
        return graph.call_on_constants(fn, *args, **kwargs)

    at_compile_time.__name__ = name or fn.__name__
    return at_compile_time if get_instance else lambda: at_compile_time
