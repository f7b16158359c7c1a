"""The base class of function transformations such as `grad` and `vmap`."""

from functools import lru_cache
from typing import Any, ClassVar, Self

from msir.common.api import CompiledFunction
from msir.lowering.driver.jit import Cache, Options
from msir.runtime.state import GRAPH_MODE, Versioned, settings
from msir.runtime.tensor.graph import current_graph


class Transform(Versioned):
    """A function made from `fn`. It is compiled whole in graph mode, or if `fn` is compiled."""

    _unversioned = frozenset({"_compiled"})
    _compiled: CompiledFunction | None = None
    name: ClassVar[str]

    def __init__(self, fn: Any) -> None:
        if not callable(fn):
            raise TypeError(f"{self.name} needs a function or a Cell, got {type(fn).__name__}")
        self._fn = fn

    @classmethod
    def of(cls, *arguments: Any) -> Self:
        """Equal arguments share one object, so that `grad(f)(x)` in a loop compiles once."""
        return cls(*arguments) if current_graph() else _shared(_Request(cls, arguments))  # type: ignore[return-value]

    def _compute(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def _cache(self) -> Cache | None:
        """The compilation cache of the innermost function, if that is compiled."""
        fn = self._fn
        if isinstance(fn, Transform):
            return fn._cache()
        return fn._cache if isinstance(fn, CompiledFunction) else None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        cache = self._cache()
        if current_graph() is not None or (settings.mode != GRAPH_MODE and cache is None):
            return self._compute(*args, **kwargs)
        if self._compiled is None:
            self._compiled = CompiledFunction(
                self._compute, Cache(Options()) if cache is None else cache.sibling()
            )
        return self._compiled(*args, **kwargs)


def _identity(value: Any) -> object:
    if isinstance(value, tuple | list):
        return tuple(map(_identity, value))
    if isinstance(value, CompiledFunction):
        return _identity((value._function, value._cache))
    if hasattr(value, "__func__"):
        return id(value.__func__), id(value.__self__)
    return (type(value), value) if isinstance(value, int) else id(value)


class _Request:
    def __init__(self, kind: type[Transform], arguments: tuple[Any, ...]) -> None:
        self.kind, self.arguments = kind, arguments
        self._key = kind, _identity(arguments)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Request) and other._key == self._key


@lru_cache(maxsize=32)
def _shared(request: _Request) -> Transform:
    return request.kind(*request.arguments)
