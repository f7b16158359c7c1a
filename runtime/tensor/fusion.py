"""Library functions that eager mode runs as it runs a composite: as one call of a Routine.

Such a function reads nothing that can change but its arguments. It is traced for each value of those
that are no Tensors. In a graph it is a plain function.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from msir.runtime.tensor import eager, tape
from msir.runtime.tensor.core import Tensor, active_graph, over, storage_of
from msir.runtime.tensor.modes import eager_modes
from msir.runtime.tensor.routines import Routine, remember, routines
from msir.runtime.tensor.signatures import NoSignature, describe, family_of, with_tensors
from msir.runtime.tensor.storage import Storage
from msir.runtime.tensor.tracer import active_tracer, traced

Function = TypeVar("Function", bound=Callable[..., Any])


def fused(function: Function) -> Function:
    """For a pure function that gives a Tensor, or a tuple of several. It is one step of the tape."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        operands: list[Storage] = []
        arguments = (*args, *kwargs.values()) if kwargs else args
        if (routine := _routine(function, arguments, (*kwargs,), operands)) is None:
            return function(*args, **kwargs)
        results = eager.run(routine, operands)
        return over(results[0]) if len(results) == 1 else tuple(map(over, results))

    return cast(Function, call)


def fused_update(function: Function) -> Function:
    """For a function that gives None, and assigns to some of its Tensors."""

    @functools.wraps(function)
    def call(*arguments: Any) -> None:
        operands: list[Storage] = []
        routine = None if tape.active_tapes() else _routine(function, arguments, (), operands)
        if routine is None or _may_overlap(operands):
            function(*arguments)
            return
        for position, result in zip(routine.assigned, eager.run(routine, operands)):
            operands[position].assign(result)

    return cast(Function, call)


def _may_overlap(operands: Sequence[Storage]) -> bool:
    """Whether a write to one might show in another, which the traced function would not see."""
    roots = [operand.root for operand in operands]
    return len(set(roots)) < len(roots) or sum([root.is_shared for root in roots]) > 1


def _routine(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    names: tuple[str, ...],
    operands: list[Storage],
) -> Routine | None:
    """`names` are those of the last arguments. This fills `operands`."""
    if active_graph.get() is not None or eager_modes.get().autocast is not None:
        return None
    key: list[Any] = [function, names]
    try:
        describe(arguments, key, operands)
    except NoSignature:
        return None
    signature = tuple(key)
    if (routine := routines.get(signature)) is not None or signature in routines:
        return routine
    specs = [operand.spec for operand in operands]
    if not all(map(eager.is_runnable, specs)):
        return None
    template, assigned = with_tensors(arguments, specs), list[int]()

    def on_tensors(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        before = [storage_of(x).variable for x in tensors]
        values, count = with_tensors(template, tensors), len(template) - len(names)
        results: Tensor | Sequence[Tensor] | None
        results = function(*values[:count], **dict(zip(names, values[count:])))
        if results is not None:
            return [results] if isinstance(results, Tensor) else results
        if active_tracer.get() is not None:
            after = (storage_of(x).variable for x in tensors)
            assigned[:] = [at for at, variable in enumerate(after) if variable != before[at]]
        return [tensors[at] for at in assigned]

    if program := traced(on_tensors, specs):
        name = function.__name__.strip("_")
        routine = Routine(name, on_tensors, program, family_of(signature))
        routine.assigned = assigned
    remember(signature, routine)
    return routine
