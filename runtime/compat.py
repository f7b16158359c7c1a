"""What `set_context(compat=...)` changes, and for whom.

The setting applies to the program's own calls. msir's layers, optimizers and composites use the
same methods, and must mean the same under either setting. So a function whose meaning differs is
marked as an `entry`, which looks at its caller, and the code below it asks whether a feature `holds`.
"""

import functools
import sys
from collections.abc import Callable
from contextvars import ContextVar
from enum import Enum, auto
from types import FrameType
from typing import Any, TypeVar, cast

from msir.runtime.settings import settings

Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])


class Feature(Enum):
    VIEWS = auto()
    """Basic indexing, `reshape`, `transpose` and their kin give views, instead of copies."""
    SHARED_MEMORY = auto()
    """`asnumpy()`, `from_numpy` and DLPack share memory, instead of copying."""
    EAGER_OVERLOADS = auto()
    """Outside a graph, `t.max(1)` gives indices too, and `t.transpose(0, 1)` swaps two axes."""
    IN_PLACE_OPERATORS = auto()
    """In a graph, `t += v` changes the Tensor, instead of binding the name to a new one."""
    LISTS_OF_INDICES = auto()
    """`t[[i, j]]` is `t[i, j]`, unless the list holds only numbers."""
    WEAK_SCALARS = auto()
    """In `*` and `/`, a Tensor of rank 0 takes the dtype of a larger Tensor of its kind."""
    CONSTANT_INITIALISERS = auto()
    """In a graph, a random initialiser draws once, at compile time, instead of being refused."""
    OPERAND_CASTS = auto()
    """In a Cell under `to_float`, arithmetic casts the Tensors that are older than the call."""


FEATURES: dict[str, tuple[Feature, ...]] = {"msir": (), "mindspore": tuple(Feature)}

_requested: ContextVar[tuple[Feature, ...]] = ContextVar("requested", default=())


def is_enabled(feature: Feature) -> bool:
    return feature in FEATURES[settings.compat]


def is_program(frame: FrameType) -> bool:
    """Whether `frame` runs the program, or the evaluator that makes a compiled program's calls."""
    return _is_program(frame.f_globals.get("__name__") or "")


@functools.lru_cache(maxsize=4096)
def _is_program(module: str) -> bool:
    return not module.startswith("msir.") or module.startswith("msir.lowering.python.")


def entry_module(frame: FrameType) -> str:
    """The module of the library function that the program called on the way to `frame`."""
    found: str = ""
    caller: FrameType | None = frame
    while caller is not None and not is_program(caller):
        if caller.f_globals is not globals():
            found = caller.f_globals["__name__"]
        caller = caller.f_back
    return found


def entry(*features: Feature) -> Callable[[Function], Function]:
    """Mark a function that has `features` when the program calls it."""
    # A write to what would be a view is warned of under the other setting.
    warns = Feature.VIEWS in features

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            matters = warns or FEATURES[settings.compat]
            if not (matters and _is_program(sys._getframe(1).f_globals.get("__name__") or "")):
                return function(*args, **kwargs)
            token = _requested.set(features)
            try:
                return function(*args, **kwargs)
            finally:
                _requested.reset(token)

        return cast(Function, call)

    return decorate


makes_views = entry(Feature.VIEWS)
weakens_scalars = entry(Feature.WEAK_SCALARS)
shares_memory = entry(Feature.SHARED_MEMORY)


def requesting(
    features: tuple[Feature, ...], function: Callable[..., Result], /, *args: Any, **kwargs: Any
) -> Result:
    """Call `function` as an entry with exactly these features."""
    token = _requested.set(features)
    try:
        return function(*args, **kwargs)
    finally:
        _requested.reset(token)


def is_requested(feature: Feature) -> bool:
    """Whether the program has called an entry with `feature`, under either setting."""
    return feature in _requested.get()


def holds(feature: Feature) -> bool:
    return feature in _requested.get() and feature in FEATURES[settings.compat]
