"""The scalar ops of a nest as operations on arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.dialects.loop import extent_of, likely_points, points
from msir.dialects.symbolic.polynomials import parenthesised
from msir.lowering.targets.numpy.state import KernelState
from msir.lowering.targets.numpy.terms import Axes, Life, Term, dtype_text
from msir.runtime.scalars import FUNCTIONS

_INFIX = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "remainder": "%",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
}
_ON_FLOATS: dict[str, Callable[..., Any]] = {"sub": np.subtract, "div": np.divide}
UFUNCS = {
    f.__name__ for f in (*FUNCTIONS.values(), *_ON_FLOATS.values()) if isinstance(f, np.ufunc)
}
"""These are imported by name: on small arrays the lookup in `np` is a measurable cost."""
_TAKE_PYTHON_NUMBERS = (t.F32, t.F64, t.I32, t.I64)


def constant(op: loop.Constant) -> Term:
    return Term(f"{dtype_text(loop.dtype_of(op.result))}({_number(op)})", life=Life.WEIGHTS)


def _number(op: loop.Constant) -> str:
    text = op.string("value")
    return text if np.isfinite(op.value) else f"{type(op.value.item()).__name__}({text!r})"


def pointwise(op: Operation, state: KernelState) -> Term:
    terms = [state.terms[value] for value in op.operands]
    axes = state.space.union(term.axes for term in terms)
    operands = [term.aligned(axes) for term in terms]
    match op:
        case loop.Clamp():
            return _clamp(operands[0], parenthesised(str(op.extent - 1)), axes)
        case loop.Select():
            if _chooses_an_operand(op, terms, state):
                return Term("{1} if {0} else {2}".format(*operands), axes, infix=True)
            return _select(op, operands, axes, state)
        case loop.Cast():
            source, target = map(loop.dtype_of, (op.operands[0], op.result))
            if not source.is_inexact or (source.is_float and not target.is_integer):
                return Term(f"{operands[0]}.astype({dtype_text(target)})", axes, is_fresh=True)
            return Term(f"cast({operands[0]}, {dtype_text(target)})", axes, is_fresh=True)
    assert isinstance(op, loop.Arithmetic)
    return _arithmetic(op, operands, axes, state)


def _clamp(value: str, last: str, axes: Axes) -> Term:
    if axes:
        # `clip` takes several times as long to start.
        return Term(f"np.minimum(np.maximum({value}, 0), {last})", axes)
    return Term(f"{value} if 0 <= {value} <= {last} else {last} * ({value} > 0)", infix=True)


def _chooses_an_operand(op: loop.Select, terms: Sequence[Term], state: KernelState) -> bool:
    """Whether one array is chosen whole, and stays as it is for as long as it is needed."""
    condition, then, otherwise = terms
    loads = [value.owner for value in op.operands if isinstance(value.owner, loop.Load)]
    may_change = op in state.repeats.wanted or any(
        loop.storage_of(load.buffer) in state.written for load in loads
    )
    return not condition.axes and then.axes == otherwise.axes and not (then.axes and may_change)


def _select(op: loop.Select, operands: Sequence[str], axes: Axes, state: KernelState) -> Term:
    condition, then, otherwise = operands
    if likely_points(axes) < state.tuning.few_points or loop.dtype_of(op.result) in t.COMPLEX:
        return Term(f"np.where({', '.join(operands)})", axes, is_fresh=True)
    last = op.operands[2].owner
    if isinstance(last, loop.Constant) and not any(last.value.tobytes()):
        return Term(f"masked({condition}, {then})", axes, is_fresh=True)
    return Term(f"blended({', '.join(operands)})", axes, is_fresh=True)


def _arithmetic(
    op: loop.Arithmetic, operands: Sequence[str], axes: Axes, state: KernelState
) -> Term:
    dtype, function = loop.dtype_of(op.operands[0]), FUNCTIONS[op.function]
    if dtype.is_inexact:
        function = _ON_FLOATS.get(op.function, function)
    if not isinstance(function, np.ufunc):
        return Term(f"{function.__name__}({', '.join(operands)})", axes)
    last = op.operands[-1].owner
    if op.function == "xor" and dtype is t.BOOL and isinstance(last, loop.Constant) and last.value:
        return Term(f"~{operands[0]}", axes, infix=True, is_fresh=True)
    if not all(isinstance(value.owner, loop.Constant) for value in op.operands):
        operands = [
            _faster(value, op, axes, state) or text for value, text in zip(op.operands, operands)
        ]
    # An operator is the quicker way on scalars, and the slower on arrays.
    if not axes and (symbol := _INFIX.get(function.__name__)):
        return Term(f" {symbol} ".join(operands), infix=True, is_fresh=True)
    call = f"{function.__name__}({', '.join(operands)}"
    # A keyword takes longer, but these two refuse an `out` by position.
    keyword = "out=" * (function in (np.maximum, np.minimum))
    return Term(f"{call})", axes, call=f"{call}, {keyword}", is_fresh=True)


def _faster(value: SSAValue, op: loop.Arithmetic, axes: Axes, state: KernelState) -> str | None:
    """A form of a constant or a weight with which NumPy runs `op` faster."""
    term, owner = state.terms[value], value.owner
    row = _row(axes, state)
    if isinstance(owner, loop.Constant):
        # NumPy's maximum and minimum have no vector loop for a scalar operand.
        if row and op.function in ("max", "min"):
            return _repeated(term, row, state)
        if axes and likely_points(axes) < state.tuning.few_points:
            return state.hoisted(term._replace(text=f"np.array({term.text})")).text
        return _number(owner) if loop.dtype_of(value) in _TAKE_PYTHON_NUMBERS else None
    is_in_row = term.axes and term.axes[-1] is axes[-1] and set(term.axes) < set(row)
    if is_in_row and term.life is Life.WEIGHTS:
        return _repeated(term, row, state)
    return None


def _row(axes: Axes, state: KernelState) -> Axes:
    """The last axes that make a long row, or as many as there are."""
    start, long_row = len(axes), state.tuning.long_row
    # The row is made ahead of any call, so its extents must be numbers.
    usable = [a not in state.space.steps and type(extent_of(a)) is int for a in axes]
    while start and points(axes[start:]) < long_row and usable[start - 1]:
        start -= 1
    return axes[start:] if points(axes[start:]) <= 16 * long_row else ()


def _repeated(term: Term, row: Axes, state: KernelState) -> str:
    text = f"np.full({tuple(map(extent_of, row))}, {term.aligned(row)})"
    return state.hoisted(Term(text, row, life=term.life)).text
