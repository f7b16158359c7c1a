"""`jit`, and what goes with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, update_wrapper
from types import MethodType
from typing import Any, TypeVar, cast

from xdsl.passes import ModulePass

from msir import context
from msir.lowering.driver.jit import Cache, Options
from msir.lowering.driver.passes import parse_passes
from msir.lowering.python.arguments import MutableBool, MutableFloat, MutableInt
from msir.lowering.report.stages import Lowered
from msir.runtime.cell import CellBase
from msir.runtime.number import Number
from msir.runtime.tensor import Tensor, graph

__all__ = ["JitConfig", "jit", "jit_class", "ms_class", "ms_function", "mutable"]

Class = TypeVar("Class", bound=type)


@dataclass(frozen=True)
class JitConfig:
    """Only `jit_syntax_level` changes what is compiled; the rest tunes MindSpore's own compiler."""

    jit_level: str = ""
    exc_mode: str = "auto"
    jit_syntax_level: str = ""
    debug_level: str = "RELEASE"
    infer_boost: str = "off"

    def __post_init__(self) -> None:
        if self.jit_level not in ("", "O0", "O1", "O2"):
            raise ValueError(f"jit_level must be O0, O1 or O2, got {self.jit_level!r}")
        context._is_strict(self.jit_syntax_level or "LAX")

    @property
    def _strict(self) -> bool | None:
        return context._is_strict(self.jit_syntax_level) if self.jit_syntax_level else None


class CompiledFunction:
    """What `jit` gives. It compiles for the types of its arguments when it is first called."""

    def __init__(self, function: Callable[..., Any], cache: Cache, owner: Any = None) -> None:
        self._function, self._cache, self._owner = function, cache, owner

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if graph.current_graph() is not None:
            return graph.call(self._function, *args, **kwargs)
        return self._cache.call(self._function, self._owner, args, kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> "CompiledFunction":
        if instance is None:
            return self
        return CompiledFunction(MethodType(self._function, instance), self._cache, instance)

    def lower(self, /, *args: Any, **kwargs: Any) -> Lowered:
        """The function's `.pyfront`, `.ge`, `.loop`, `.numpy` and `.llvm` for these arguments."""
        return Lowered(
            self._cache.program(self._function, args, kwargs), self._cache.options.passes
        )

    def explain(self) -> str:
        """Why each compilation happened, a line for each."""
        return self._cache.explain()


def jit(
    function: Callable[..., Any] | None = None,
    *,
    capture_mode: str = "ast",
    jit_level: str = "O0",
    dynamic: int = 0,
    fullgraph: bool = False,
    backend: str = "",
    jit_config: JitConfig | None = None,
    passes: Sequence[ModulePass | type[ModulePass] | str] = (),
) -> Any:
    """Compile a function, a method or a Cell. `passes` run on its `ge` IR.

    Whatever `capture_mode`, `jit_level`, `dynamic` and `fullgraph` say, the whole function is
    compiled from its source, for each shape.
    """
    if capture_mode not in ("ast", "bytecode", "trace"):
        raise ValueError(f"capture_mode must be ast, bytecode or trace, got {capture_mode!r}")
    strict = (jit_config or JitConfig(jit_level))._strict
    extra = [step for item in passes for step in _as_passes(item)]
    options = Options(context._backend(backend), strict, tuple(extra))
    return partial(_compiled, options=options) if function is None else _compiled(function, options)


def _as_passes(item: ModulePass | type[ModulePass] | str) -> Sequence[ModulePass]:
    if isinstance(item, str):
        return parse_passes(item)
    return [item() if isinstance(item, type) else item]


def _compiled(function: Any, options: Options) -> Any:
    if graph.current_graph() is not None:
        return function
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"jit takes a function, a method or a Cell, got {function!r}")
    inner = cast(Any, function)._entry() if isinstance(function, CellBase) else function
    inner = inner._function if isinstance(inner, CompiledFunction) else inner
    return update_wrapper(CompiledFunction(inner, Cache(options)), inner, updated=())


def jit_class(cls: Class) -> Class:
    """Mark a class for use in graphs. Any class can be used there, so it comes back unchanged."""
    if not isinstance(cls, type) or issubclass(cls, CellBase):
        raise TypeError(f"jit_class takes a class that is not a Cell, got {cls!r}")
    return cls


def mutable(input_data: Any, dynamic_len: bool = False) -> Any:
    """Make the numbers in an argument inputs of the graph, which can change without a compilation.

    A sequence of a new length is compiled anew, with or without `dynamic_len`.
    """
    if isinstance(input_data, dict):
        return {key: mutable(value) for key, value in input_data.items()}
    if isinstance(input_data, tuple | list):
        return type(input_data)(map(mutable, input_data))
    if isinstance(input_data, Tensor | Number):
        return input_data
    if not isinstance(input_data, int | float):
        raise TypeError(
            f"mutable takes numbers, Tensors, and tuples, lists and dicts of them, got {type(input_data).__name__}"
        )
    if graph.current_graph():
        return input_data
    if isinstance(input_data, bool):
        return MutableBool(input_data)
    return MutableInt(input_data) if isinstance(input_data, int) else MutableFloat(input_data)


ms_function, ms_class = jit, jit_class
"""Their names in older programs."""
