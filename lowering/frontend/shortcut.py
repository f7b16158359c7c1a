"""The whole path of a call on plain Tensors as one generated function, for small graphs."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, NoReturn

import numpy as np

from msir.dialects.dtypes import Spec
from msir.lowering.frontend.conversion import Interface
from msir.runtime import tape
from msir.runtime.backends import Executable
from msir.runtime.backends.workers import Workers
from msir.runtime.graph import current_graph
from msir.runtime.state import settings
from msir.runtime.tensor import Tensor, clock

Shortcut = Callable[[Callable[..., Any]], Callable[..., Any]]
"""From the general way to make a call to a quick one, which hands over the calls it cannot take."""

_MOST_TENSORS = 12

_SOURCE = """
def shortcut(general):
    def call(*args, **kwargs):
        if len(args) != {count} or kwargs or current_graph() is not None or recording_tapes():
            return general(*args, **kwargs)
        [{inputs}] = args
        if not ({tests}):
            return general(*args)
        try:{execution}
        except Exception as error:
            fail(error){wrapping}
        return {value}
    return call
"""
_SAME_TYPE = (
    "type({x}) is Tensor and ({x}._spec is {x}_spec or {x}._spec == {x}_spec)"
    " and type({x}_data := {x}._data) is ndarray"
)
_EXECUTED = """
            [{results}] = execute([{arrays}])"""
# `Workers.__call__` without its loops, for a worker that is ready.
_FILLED = """{making}
            try:
                worker = idle.pop()
            except IndexError:
                filled = False
            else:
                fill = worker.fill
                filled = {is_prepared} and fill({passed})
                idle.append(worker)
            if filled is False:
                filled = execute.fill([{arrays}], [{results}]){taking}"""
_MADE = """
            y{n} = {made}"""
_WRAPPED = """
        result{n} = new(Tensor)
        result{n}._data, result{n}._spec, result{n}._born = y{n}, y{n}_spec, next(clock)"""


def make_shortcut(
    interface: Interface,
    tensors: Sequence[Tensor],
    execute: Executable,
    specs: Sequence[Spec],
    finish: Callable[[Sequence[Tensor], Sequence[Any]], Any],
    fail: Callable[[Exception], NoReturn],
) -> Shortcut | None:
    if len(tensors) > _MOST_TENSORS:
        return None
    inputs = {f"x{position}": tensor._spec for position, tensor in enumerate(tensors)}
    weights = {f"w{position}": weight.tensor for position, weight in enumerate(interface.weights)}
    tests = [
        *(_SAME_TYPE.format(x=x) for x in inputs),
        *(f"{x} is not {y}" for x, y in combinations(inputs, 2)),
        f"settings.strict is {settings.strict} and settings.backend == {settings.backend!r}",
        interface.guards.source(),
    ]
    arrays = [*(f"{x}_data" for x in inputs), *(f"{w}._data" for w in weights)]
    numbers = range(len(specs))
    execution, execution_names = _execution(execute, arrays, numbers)
    results = ", ".join(f"result{n}" for n in numbers)
    source = _SOURCE.format(
        count=len(inputs),
        inputs=", ".join(inputs),
        tests=" and ".join(tests),
        execution=execution,
        wrapping="".join(_WRAPPED.format(n=n) for n in numbers),
        value="result0" if interface.is_plain else f"finish([{results}], args)",
    )
    namespace: dict[str, Any] = {
        **interface.guards.namespace,
        **execution_names,
        **{f"{x}_spec": spec for x, spec in inputs.items()},
        **{f"y{n}_spec": spec for n, spec in enumerate(specs)},
        **weights,
        "current_graph": current_graph,
        "recording_tapes": tape.recording_tapes,
        "execute": execute,
        "finish": finish,
        "fail": fail,
        "new": object.__new__,
        "Tensor": Tensor,
        "ndarray": np.ndarray,
        "clock": clock,
        "settings": settings,
        "__name__": __name__,
    }
    exec(source, namespace)
    shortcut: Shortcut = namespace["shortcut"]
    return shortcut


def _execution(
    execute: Executable, arrays: Sequence[str], numbers: range
) -> tuple[str, dict[str, Any]]:
    """Source that computes the results from `arrays`, and the names that it needs."""
    results = [f"y{n}" for n in numbers]
    listed = {"results": ", ".join(results), "arrays": ", ".join(arrays)}
    if not isinstance(execute, Workers):
        return _EXECUTED.format(**listed), {}
    kept = [f"worker.weights[{n}] is {arrays[at]}" for n, at in enumerate(execute.steady)]
    source = _FILLED.format(
        making="".join(
            _MADE.format(n=n, made=f"make{n}()" if execute.makers[n] else None) for n in numbers
        ),
        taking="".join(
            _MADE.format(n=n, made=f"filled[{n}]") for n in numbers if not execute.makers[n]
        ),
        is_prepared=" and ".join(kept) or "True",
        passed=", ".join([*execute.passed(arrays), *results]),
        **listed,
    )
    return source, {"idle": execute.idle, **{f"make{n}": execute.makers[n] for n in numbers}}
