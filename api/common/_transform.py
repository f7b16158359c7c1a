"""The base class of function transformations such as `grad` and `vmap`."""

from contextlib import suppress
from types import MethodType
from typing import Any, ClassVar, Self

from msir.common.api import CompiledFunction
from msir.lowering.driver.attached import attached_to
from msir.lowering.driver.declarations import Declaring
from msir.lowering.driver.jit import Cache, Options
from msir.runtime.settings import GRAPH_MODE, settings
from msir.runtime.state import Versioned
from msir.runtime.tensor.graph import current_graph

_MOST_SHARED = 32
_UNATTACHED: dict[object, tuple["Transform", object]] = {}


class Transform(Versioned, Declaring):
    """A function made from `fn`. It is compiled whole in graph mode, or if `fn` is compiled."""

    _msir_unversioned = frozenset({"_msir_compiled"})
    _msir_compiled: CompiledFunction | None = None
    _msir_entry_methods = ("_compute",)
    name: ClassVar[str]

    def __init__(self, fn: Any) -> None:
        if not callable(fn):
            raise TypeError(f"{self.name} needs a function or a Cell, got {type(fn).__name__}")
        self._fn = fn

    @classmethod
    def of(cls, *arguments: Any) -> Self:
        """Equal arguments share one object, so that `grad(f)(x)` in a loop compiles once."""
        return cls(*arguments) if current_graph() else _shared(cls, arguments)  # type: ignore[return-value]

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
        if self._msir_compiled is None:
            self._msir_compiled = CompiledFunction(
                self._compute, Cache(Options()) if cache is None else cache.sibling()
            )
        return self._msir_compiled(*args, **kwargs)


def _identity(value: Any) -> object:
    if isinstance(value, tuple | list):
        return tuple(map(_identity, value))
    if isinstance(value, CompiledFunction):
        return _identity((value._target, value._cache))
    if hasattr(value, "__func__"):
        return id(value.__func__), id(value.__self__)
    return (type(value), value) if isinstance(value, int) else id(value)


def _shared(kind: type[Transform], arguments: tuple[Any, ...]) -> Transform:
    """The transforms of a function are kept by it, or by its object, and are freed with it."""
    fn = arguments[0]
    table = attached_to(fn.__self__ if isinstance(fn, MethodType) else fn) if callable(fn) else None
    recent: dict[object, tuple[Transform, object]] = (
        _UNATTACHED if table is None else table.setdefault(Transform, {})
    )
    key = kind, _identity(arguments)
    # The arguments are kept too, since the key has only their addresses.
    # It is put last again, as the most recently used.
    known = recent.pop(key, None)
    found = recent[key] = known or (kind(*arguments), arguments)
    for oldest in list(recent)[:-_MOST_SHARED]:
        with suppress(KeyError):
            del recent[oldest]
    return found[0]
