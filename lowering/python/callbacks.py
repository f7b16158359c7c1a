"""The user's code that a library, or Python itself, calls back.

Such a call runs as plain Python, so the evaluator rehearses it first and takes that back. The
rehearsal guards what the call reads, shows the journal what it will write, and refuses what
would not happen again on each run.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from types import FunctionType
from typing import Any

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.lowering.python import control, origins
from msir.lowering.python.journal import PLACES
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import has_proxies

_NEVER_RETURN_CALLABLE = frozenset({
    "sort", "reduce", "accumulate", "starmap", "groupby", "takewhile", "dropwhile", "filterfalse", "nlargest",
    "nsmallest", "cmp_to_key", "defaultdict",
})  # fmt: skip
"""These never give a callable back, so they can be handed one that leads into the evaluator. It
may then print, and branch on variables, which a rehearsed call cannot."""

_REMEDY = "call it yourself, or hand the library a lambda that is written in the compiled function"


def dry_run(
    state: EvaluatorState, function: FunctionType, args: Sequence[Any], kwargs: dict[str, Any]
) -> None:
    subject = f"'{function.__qualname__}' is run as plain Python here"
    if has_proxies(args, kwargs):
        raise refusal(
            TypeError(f"{subject}, so it cannot take a variable number or string"), _REMEDY
        )
    state.register(*args, *kwargs.values())
    arm, ops = control.rolled_back(state, lambda: state.call(function, *args, **kwargs))
    if any(isinstance(op, ge.Print) for op in ops):
        raise refusal(TypeError(f"{subject}, so it would print once, at compile time"), _REMEDY)
    for place, _ in arm.transaction.changes.values():
        if isinstance(place, PLACES):
            state.before_write(place)
            state.invalidate_aliases(place)


def wrap_callable(state: EvaluatorState, function: Any, value: Any) -> Any:
    """What a library's `function` is given in place of the argument `value`."""
    if not callable(value) or isinstance(value, type | Iterable):
        return value
    if getattr(function, "__name__", None) in _NEVER_RETURN_CALLABLE:
        return partial(state.call, value)
    # No watch sees a function that is written in C.
    has_effects = (
        value is print
        or origins.is_impure(value)
        or isinstance(getattr(value, "__self__", None), PLACES)
    )
    only_stores = isinstance(getattr(function, "__self__", None), PLACES)
    return partial(state.call, value) if has_effects and not only_stores else value
