"""`jit`, and what goes with it."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, update_wrapper
from operator import attrgetter
from types import FunctionType, MethodType
from typing import Any, TypeVar, cast

from msir import context
from msir.common._grad_mode import _no_grad as _no_grad
from msir.lowering.driver.arguments import Identity
from msir.lowering.driver.attached import attached_to
from msir.lowering.driver.compilation import inside_a_graph
from msir.lowering.driver.declarations import Declarations, Declaring, Inputs, separated
from msir.lowering.driver.jit import Cache, Options
from msir.lowering.driver.placement import PassLike, Placed, placed_from
from msir.lowering.python.arguments import MutableBool, MutableFloat, MutableInt
from msir.lowering.python.local_passes import call_with_passes
from msir.lowering.python.origins import is_user_function
from msir.lowering.report.stages import Lowered
from msir.runtime.cell import CellBase
from msir.runtime.number import Number
from msir.runtime.tensor import Tensor, graph

__all__ = ["JitConfig", "jit", "jit_class", "lazy_inline", "ms_class", "ms_function", "mutable"]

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


class CompiledFunction(Declaring):
    """What `jit` gives. It compiles for the types of its arguments when it is first called."""

    def __init__(self, target: Callable[..., Any], cache: Cache) -> None:
        self._target, self._cache = target, cache

    @property
    def _function(self) -> Callable[..., Any]:
        """What to compile now. A Cell's changes with its hooks, its precision and its class."""
        function: Any = self._target
        if isinstance(function, CellBase) and not is_user_function(type(function).__call__):
            function = cast(Any, function)._msir_entry()
        if isinstance(function, CompiledFunction) and not function._cache.options.passes:
            return function._function
        return cast(Callable[..., Any], function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        target, cache = self._target, self._cache
        if (building := graph.current_graph()) is not None:
            call = partial(building.call, target, *args, **kwargs)
            if not (passes := cache.options.passes):
                return call()
            return call_with_passes(building, passes, inside_a_graph, call)
        if type(target) is FunctionType:
            return cache.call(target, None, args, kwargs)
        function = self._function
        variant = function if isinstance(function, MethodType) else Identity(function)
        return cache.call(function, variant, args, kwargs)

    def _prepare(self, /, *args: Any, **kwargs: Any) -> None:
        """Compile for these arguments, without running."""
        function = self._function
        variant = function if isinstance(function, MethodType) else Identity(function)
        variant_or_none = None if type(self._target) is FunctionType else variant
        args, kwargs = separated((args, kwargs))
        self._cache.call(function, variant_or_none, args, kwargs, runs=False)

    def _msir_declarations(self) -> Declarations:
        return self._cache.declarations(self._function)

    def _declaring(self, inputs: Inputs) -> Any:
        """The same function, with these inputs declared too."""
        options = self._cache.options
        return _compiled(self._target, replace(options, inputs={**options.inputs, **inputs}))

    def __get__(self, instance: Any, owner: type | None = None) -> "CompiledFunction":
        if instance is None:
            return self
        # A graph must not change the objects that it reads, and has no use for their caches.
        methods = attached_to(instance) if graph.current_graph() is None else None
        if methods is None:
            return _BoundFunction(self, instance, self._cache)
        if self not in methods:
            methods.setdefault(
                self, _BoundFunction(self, instance, self._cache.for_another_object())
            )
        return cast(CompiledFunction, methods[self])

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name, as a function is pickled, if it has taken the place of one."""
        name = getattr(self, "__qualname__", "")
        with suppress(KeyError, AttributeError):
            if attrgetter(name)(sys.modules[self.__module__]) is self:
                return name
        return CompiledFunction, (self._target, self._cache), vars(self)

    def lower(self, /, *args: Any, **kwargs: Any) -> Lowered:
        """The function's `.pyfront`, `.ge`, `.loop`, `.numpy` and `.llvm` for these arguments."""
        return Lowered(
            self._cache.declared_program(self._function, *separated((args, kwargs))),
            self._cache.placed(),
        )

    def explain(self) -> str:
        """Why each compilation happened, a line for each."""
        return self._cache.explain()


class _BoundFunction(CompiledFunction):
    def __init__(self, unbound: CompiledFunction, instance: Any, cache: Cache) -> None:
        super().__init__(MethodType(unbound._target, instance), cache)
        self._unbound, self._instance = unbound, instance
        update_wrapper(self, self._target, updated=())

    def __get__(self, instance: Any, owner: type | None = None) -> CompiledFunction:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledFunction.__get__, (self._unbound, self._instance)


def jit(
    function: Callable[..., Any] | None = None,
    *,
    capture_mode: str = "ast",
    jit_level: str = "O0",
    dynamic: int = 0,
    fullgraph: bool = False,
    backend: str = "",
    jit_config: JitConfig | None = None,
    input_signature: Any = None,
    passes: Sequence[PassLike | Placed] = (),
) -> Any:
    """Compile a function, a method or a Cell. `passes` run on its IR, in any graph that calls it.

    Whatever `capture_mode`, `jit_level`, `dynamic` and `fullgraph` say, the whole function is
    compiled from its source, and an axis is symbolic once it has changed. `input_signature` has a
    placeholder or an example for each argument, as `Cell.set_inputs` takes them.
    """
    if capture_mode not in ("ast", "bytecode", "trace"):
        raise ValueError(f"capture_mode must be ast, bytecode or trace, got {capture_mode!r}")
    if dynamic not in (0, 1):
        raise ValueError(f"dynamic must be 0 or 1, got {dynamic!r}")
    signature = [input_signature] if isinstance(input_signature, Tensor) else input_signature or ()
    strict = (jit_config or JitConfig(jit_level))._strict
    placed = placed_from(passes)
    options = Options(context._backend(backend), strict, placed, dict(enumerate(signature)))
    return partial(_compiled, options=options) if function is None else _compiled(function, options)


def _compiled(function: Any, options: Options) -> Any:
    if graph.current_graph() is not None:
        return CompiledFunction(function, Cache(options)) if options.passes else function
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"jit takes a function, a method or a Cell, got {function!r}")
    compiled = CompiledFunction(function, Cache(options))
    return update_wrapper(compiled, compiled._function, updated=())


def jit_class(cls: Class) -> Class:
    """Mark a class for use in graphs. Any class can be used there, so it comes back unchanged."""
    if not isinstance(cls, type) or issubclass(cls, CellBase):
        raise TypeError(f"jit_class takes a class that is not a Cell, got {cls!r}")
    return cls


def lazy_inline(fn: Any = None, attrs: Any = None, policy: Any = None) -> Any:
    """Decorates a Cell's `__init__`, to shorten MindSpore's compilation. It changes no result."""
    return (lambda decorated: decorated) if fn is None else fn


def mutable(input_data: Any, dynamic_len: bool = False) -> Any:
    """Make the numbers in an argument inputs of the graph, which can change without a compilation.

    A sequence of a new length is compiled anew, with or without `dynamic_len`.
    """
    if dynamic_len and not isinstance(input_data, tuple | list):
        raise TypeError(f"dynamic_len needs a tuple or a list, got {type(input_data).__name__}")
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
