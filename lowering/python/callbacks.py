"""The user's code that a library, or Python itself, calls back.

A callable that is passed to a known higher-order function is wrapped, so that the call re-enters
the evaluator. Any other callback runs as plain Python, and the monitor reports it first. The
evaluator then makes a dry run of the call and rolls it back. The dry run guards what the call
reads, journals the places that it will write, and refuses effects that the graph cannot repeat.
"""

import bisect
import collections
import functools
import heapq
import inspect
import itertools
import operator
import re
from collections.abc import Iterable, Sequence
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.lowering.python import control, exposure, origins, purity
from msir.lowering.python.journal import PLACES, Attribute
from msir.lowering.python.objects import class_attribute
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import has_proxies

_HIGHER_ORDER: list[tuple[Any, set[int | str]]] = [
    (list.sort, {"key"}),
    (operator.call, {0}),
    (functools.reduce, {0}),
    (functools.cmp_to_key, {0, "mycmp"}),
    (collections.defaultdict, {0}),
    (itertools.accumulate, {1, "func"}),
    (itertools.groupby, {1, "key"}),
    (itertools.starmap, {0}),
    (itertools.takewhile, {0}),
    (itertools.dropwhile, {0}),
    (itertools.filterfalse, {0}),
    (heapq.nlargest, {2, "key"}),
    (heapq.nsmallest, {2, "key"}),
    (heapq.merge, {"key"}),
    (bisect.bisect_left, {"key"}),
    (bisect.bisect_right, {"key"}),
    (bisect.insort_left, {"key"}),
    (bisect.insort_right, {"key"}),
    (re.sub, {1, "repl"}),
    (re.subn, {1, "repl"}),
    (re.Pattern.sub, {0, "repl"}),
    (re.Pattern.subn, {0, "repl"}),
    (np.fromfunction, {0, "function"}),
    (np.apply_along_axis, {0, "func1d"}),
    (np.apply_over_axes, {0, "func"}),
]
"""Functions that only call an argument, each with the position and the keyword of that argument.

Other functions may inspect, compare or return a callable, and would notice a wrapper.
"""
_CALLBACK_PARAMETERS = {id(function): parameters for function, parameters in _HIGHER_ORDER}

_REMEDY = "call it yourself, or hand the library a lambda that is written in the compiled function"


def dry_run(
    state: EvaluatorState, function: FunctionType, args: Sequence[Any], kwargs: dict[str, Any]
) -> None:
    """Evaluate a call that is about to run as plain Python, and roll it back."""
    subject = f"'{function.__qualname__}' is run as plain Python here"
    if has_proxies(args, kwargs):
        raise refusal(
            TypeError(f"{subject}, so it cannot take a variable number or string"), _REMEDY
        )
    if inspect.isgeneratorfunction(function):
        raise refusal(TypeError(f"{subject}, so it cannot be a generator"), _REMEDY)
    state.register(*args, *kwargs.values())
    # It reads the real objects too, which must hold what the graph has written so far.
    exposure.guard_globals(state.captured, function)
    for kind in map(type, args[:1]):
        for name in dir(kind):
            if class_attribute(kind, name) is function:
                state.captured.guards.look_up(kind, name)
    state.escape([args, kwargs])
    arm, ops = control.rolled_back(state, lambda: state.call(function, *args, **kwargs))
    if any(isinstance(op, ge.Print) for op in ops):
        raise refusal(TypeError(f"{subject}, so it would print once, at compile time"), _REMEDY)
    if any(isinstance(op, ge.Collective) for op in ops):
        raise refusal(TypeError(f"{subject}, so it would communicate at compile time"), _REMEDY)
    for place, _ in arm.transaction.changes.values():
        # Plain Python writes to the real object, and not to a private copy.
        if isinstance(place, Attribute):
            state.captured.expose([place.owner])
            state.journal.before_write(place)
        elif isinstance(place, PLACES):
            state.captured.expose([state.captured.original(place)])
            state.before_write(place)
            state.invalidate_aliases(place)
    if state.conflicts():
        # This ends the attempt before the call runs. The next one writes those objects in place.
        raise refusal(TypeError(f"{subject}, so it cannot see the graph's writes"), _REMEDY)


def wrap_callables(
    state: EvaluatorState, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """Return the arguments for a library's `function`, with its callbacks sent to the evaluator."""
    owner = getattr(function, "__self__", None)
    unbound = function
    if isinstance(function, BuiltinMethodType):
        unbound = getattr(type(owner), function.__name__, function)
    callbacks = _CALLBACK_PARAMETERS.get(id(unbound), ())
    only_stores = isinstance(owner, PLACES)

    def wrap(parameter: int | str, value: Any) -> Any:
        if not callable(value) or isinstance(value, type | Iterable):
            return value
        if parameter in callbacks or (_has_hidden_effects(value) and not only_stores):
            return partial(state.call, value)
        return value

    return (
        [wrap(position, value) for position, value in enumerate(args)],
        {name: wrap(name, value) for name, value in kwargs.items()},
    )


def _has_hidden_effects(function: Any) -> bool:
    """Whether `function` is a library's and has effects, which the monitor would not report."""
    if isinstance(getattr(function, "__self__", None), PLACES):
        return True
    target = function.__func__ if isinstance(function, MethodType) else function
    is_known = purity.is_pure(target) or purity.is_operator(target)
    return (
        inspect.isroutine(target) and origins.is_library(origins.module_of(target)) and not is_known
    )
