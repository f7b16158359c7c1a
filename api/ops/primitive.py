"""The base of operator objects, and functions that run at compile time."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Self

from msir.dialects.diagnostics import refusal
from msir.runtime import cell
from msir.runtime.tensor.graph import call, current_graph

__all__ = [
    "Primitive", "PrimitiveWithCheck", "PrimitiveWithInfer", "constexpr", "prim_attr_register",
]  # fmt: skip


class Primitive(cell.Primitive):
    """An operator as an object: its attributes go to `__init__`, and its inputs to the call.

    `shard`, `recompute` and `set_device` say how a device should run it, and change no result.
    """

    def __init__(self, name: str | None = None) -> None:
        if name is not None:
            self.name = name

    @property
    def name(self) -> str:
        return str(vars(self).get("_name", type(self).__name__))

    @name.setter
    def name(self, name: str) -> None:
        self._name = name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run the built-in operator that has this name, with these attributes."""
        kind = _built_in(self.name)
        if kind is None:
            raise refusal(
                NotImplementedError(f"msir has no kernel for the Primitive {self.name}"),
                "define its __call__ with operations on Tensors",
            )
        wanted = inspect.signature(kind).parameters
        attributes = {name: value for name, value in self.attrs.items() if name in wanted}
        return kind(**attributes)(*args, **kwargs)

    def init_prim_io_names(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self.add_prim_attr("input_names", inputs).add_prim_attr("output_names", outputs)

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


def _built_in(name: str, base: type[Primitive] = Primitive) -> type[Primitive] | None:
    for kind in base.__subclasses__():
        if kind.__module__.startswith("msir.ops.operations") and kind.__name__ == name:
            return kind
        if found := _built_in(name, kind):
            return found
    return None


class PrimitiveWithInfer(Primitive):
    """A subclass that defines `infer_value` is computed by it, from constants, while compiling.

    Types follow from what `__call__` computes, so `infer_shape` and `infer_dtype` are not needed.
    """

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        infer = getattr(self, "infer_value", None)
        value = None if infer is None else constexpr(infer)(*args, **kwargs)
        return super().__call__(*args, **kwargs) if value is None else value


class PrimitiveWithCheck(PrimitiveWithInfer):
    """The same as `PrimitiveWithInfer`."""


def prim_attr_register(fn: Callable[..., None]) -> Callable[..., None]:
    """Make each argument of a Primitive's `__init__` an attribute, before its body runs."""
    signature = inspect.signature(fn)

    @functools.wraps(fn)
    def initialise(self: Primitive, /, *args: Any, **kwargs: Any) -> None:
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        for name, value in list(bound.arguments.items())[1:]:
            self.add_prim_attr(name, value)
        call(fn, self, *args, **kwargs)

    return initialise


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


_primexpr = functools.partial(constexpr, check=False)
"""MindSpore's private decorator for checks and arithmetic on shapes."""
