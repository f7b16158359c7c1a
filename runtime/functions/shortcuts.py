"""The commonest eager calls of a binary function, which go straight to their cached Routine."""

import functools
from collections.abc import Callable
from typing import Any

from msir.dialects import ge
from msir.runtime.functions.promotion import constant
from msir.runtime.tensor import Tensor, eager, over
from msir.runtime.tensor.core import active_graph
from msir.runtime.tensor.modes import eager_modes
from msir.runtime.tensor.routines import routines
from msir.runtime.tensor.storage import Storage

Binary = Callable[[Any, Any], Tensor]


def skips_promotion(
    operator: type[ge.Operator], kinds: str = "float signed"
) -> Callable[[Binary], Binary]:
    """Mark a function that only applies `operator`, when its operands have one dtype of these kinds.

    Beside a Tensor of floats, a Python int or float has that dtype too.
    """
    accepted = frozenset(kinds.split())

    def decorate(general: Binary) -> Binary:
        @functools.wraps(general)
        def function(input: Any, other: Any) -> Tensor:
            if active_graph.get() is not None or eager_modes.get().autocast is not None:
                return general(input, other)
            if not isinstance(input, Tensor):
                b = other._storage if isinstance(other, Tensor) else None
                a = b and _beside(input, b)
            elif isinstance(other, Tensor):
                a, b = input._storage, other._storage
            else:
                b = _beside(other, a := input._storage)
            if a is None or b is None or a.spec.dtype is not b.spec.dtype:
                return general(input, other)
            routine = routines.get((operator, a.spec, b.spec))
            if routine is None or a.spec.dtype.kind not in accepted:
                return general(input, other)
            return over(eager.run(routine, (a, b))[0])

        return function

    return decorate


def _beside(number: Any, operand: Storage) -> Storage | None:
    dtype, kind = operand.spec.dtype, type(number)
    return (
        constant(number, dtype)
        if (kind is float or kind is int) and dtype.kind == "float"
        else None
    )
