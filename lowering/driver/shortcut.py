"""The whole path of a call on plain Tensors as one generated function, for small graphs."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, repeat, starmap
from typing import Any, NamedTuple, NoReturn

import numpy as np

from msir.dialects.dtypes import Spec, shared_spec
from msir.lowering.python.conversion import Interface
from msir.runtime.execution.workers import Executable, Workers
from msir.runtime.state import settings
from msir.runtime.tensor import Tensor, clock, tape
from msir.runtime.tensor.graph import current_graph, watchers

Shortcut = Callable[[Callable[..., Any]], Callable[..., Any]]
"""From the general way to make a call to a quick one, which hands over the calls it cannot take."""

_MOST_TENSORS = 12
_ABSENT = object()
_BLANKS = starmap(object.__new__, repeat((Tensor,)))
"""Tensors without attributes. `next` of this is quicker than a call of `__new__`."""

_SOURCE = """
def shortcut(general):
    def call({parameters}*more, **kwargs):
        if more or kwargs or (watchers and is_watched()) or not ({tests}):
            return general(*given({inputs}), *more, **kwargs)
        try:{execution}
        except Exception as error:
            fail(error){wrapping}
        return {value}
    return call
"""
_SAME_TYPE = "type({x}) is Tensor and ({x}._spec is {x}_spec or has_array({x}, {x}_spec))"
_EXECUTED = """
            made = execute([{arrays}])"""
# `Workers.__call__` without its loops, for a worker that is ready.
_FILLED = """{making}
            try:
                worker = idle.pop()
            except IndexError:
                made = False
            else:
                fill = worker.fill
                made = {if_prepared}fill({passed})
                idle.append(worker)
            if made is False:
                made = execute.fill([{arrays}], [{results}])"""
# A context admits one thread at a time, and refuses the others before `fill` has a frame.
_FILLED_STATELESS = """{making}
            try:
                made = enter(fill, {passed})
            except RuntimeError as error:
                if error.__traceback__.tb_next:
                    raise
                made = execute.fill([{arrays}], [{results}])"""
_MADE = """
            y{n} = make{n}()"""
_WRAPPED = """
        result{n} = next(blanks)
        result{n}._data = {array}
        result{n}._spec = y{n}_spec
        result{n}._born = next(clock)"""


class _Execution(NamedTuple):
    source: str
    results: list[str]
    """An expression for each array that `source` computes."""
    names: dict[str, Any]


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
        "settings.strict" if settings.strict else "not settings.strict",
        f"settings.backend == {settings.backend!r}",
        interface.guards.source(),
    ]
    arrays = [f"{name}._data" for name in (*inputs, *weights)]
    execution = (
        _by_workers(execute, arrays)
        if isinstance(execute, Workers)
        else _by_any(arrays, len(specs))
    )
    listed, results = ", ".join(inputs), ", ".join(f"result{n}" for n in range(len(specs)))
    source = _SOURCE.format(
        parameters="".join(f"{x}=ABSENT, " for x in inputs) + "/, " * bool(inputs),
        inputs=listed,
        tests=" and ".join(tests),
        execution=execution.source,
        wrapping="".join(
            _WRAPPED.format(n=n, array=array) for n, array in enumerate(execution.results)
        ),
        value="result0" if interface.is_plain else f"finish([{results}], [{listed}])",
    )
    namespace: dict[str, Any] = {
        **interface.guards.namespace,
        **{f"{x}_spec": _shared(spec) for x, spec in inputs.items()},
        **{f"y{n}_spec": _shared(spec) for n, spec in enumerate(specs)},
        **execution.names,
        **weights,
        "ABSENT": _ABSENT,
        "given": _given,
        "has_array": _has_array,
        "watchers": watchers,
        "is_watched": _is_watched,
        "execute": execute,
        "finish": finish,
        "fail": fail,
        "blanks": _BLANKS,
        "Tensor": Tensor,
        "clock": clock,
        "settings": settings,
        "__name__": __name__,
    }
    exec(source, namespace)
    shortcut: Shortcut = namespace["shortcut"]
    return shortcut


def _shared(spec: Spec) -> Spec:
    return shared_spec(spec.shape, spec.dtype.numpy)


def _has_array(tensor: Tensor, spec: Spec) -> bool:
    return tensor._spec == spec and type(tensor._data) is np.ndarray


def _is_watched() -> bool:
    return current_graph() is not None or tape.is_recording()


def _given(*arguments: Any) -> Iterator[Any]:
    return (argument for argument in arguments if argument is not _ABSENT)


def _by_any(arrays: Sequence[str], count: int) -> _Execution:
    source = _EXECUTED.format(arrays=", ".join(arrays))
    return _Execution(source, [f"made[{n}]" for n in range(count)], {})


def _by_workers(workers: Workers, arrays: Sequence[str]) -> _Execution:
    results = [f"y{n}" for n in workers.makers]
    source = (_FILLED_STATELESS if workers.stateless else _FILLED).format(
        making="".join(_MADE.format(n=n) for n in workers.makers),
        if_prepared="".join(
            f"worker.weights[{n}] is {arrays[at]} and " for n, at in enumerate(workers.steady)
        ),
        passed=", ".join([*workers.passed(arrays), *results]),
        arrays=", ".join(arrays),
        results=", ".join(results),
    )
    for n, at in enumerate(workers.self_made):
        results.insert(at, f"made[{n}]" if workers.self_made[1:] else "made")
    names = {"idle": workers.idle, **{f"make{n}": make for n, make in workers.makers.items()}}
    if workers.stateless:
        names |= {"fill": workers.stateless.fill, "enter": workers.stateless.context.run}
    return _Execution(source, results, names)
