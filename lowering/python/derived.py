"""Numbers that a program derives from symbolic extents, and that are no plain ints.

The graph computes such a number when it runs. It also knows how Python would compute it, so a use
that needs the number can specialise just the extents that it comes from.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, cast

import numpy as np

from msir.dialects.dtypes import BOOL, F64
from msir.dialects.symbolic import Dim, Undecided, depends_on_data, known_at_most, maximum, resolved
from msir.lowering.python import ratios
from msir.lowering.python.objects import parts_of, state_of
from msir.lowering.python.ratios import Ratio
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import as_number, python_type
from msir.runtime import number
from msir.runtime.number import Number
from msir.runtime.tensor.graph import current_graph

_LARGEST_INT = 2**63 - 1
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_ZERO = Ratio(0, 1, ratios.Accuracy.EXACT, (), 1)

Binary = Callable[[Any, Any], Any]

_COMPARISONS: dict[Binary, Callable[[int], int]] = {
    operator.gt: lambda gap: gap,
    operator.ge: lambda gap: gap + 1,
    operator.lt: lambda gap: -gap,
    operator.le: lambda gap: 1 - gap,
    operator.ne: abs,
    operator.eq: lambda gap: 1 - abs(gap),
}
"""From the difference of two ints to a margin that is positive where the comparison holds."""


class Derived(Number):
    """`value` specialises the extents, and gives Python's own number."""

    def __init__(
        self, computed: Any, kind: type, value: Callable[[], Any], ratio: Ratio | None = None
    ) -> None:
        super().__init__(number.as_scalar(computed))
        self._kind, self._value, self._ratio = kind, value, ratio

    def __neg__(self) -> Any:
        return binary(cast(EvaluatorState, current_graph()), operator.mul, self, -1)

    def __round__(self, ndigits: Any = None) -> Any:
        return rounded(self, round) if ndigits is None else round(self._value(), ndigits)


def is_symbolic(value: Any) -> bool:
    """Whether `value` is a number that follows from the shapes of the arguments."""
    return isinstance(value, Derived) or (type(value) is Dim and not depends_on_data(value))


def are_known(*values: Any) -> bool:
    return all(type(value) in (bool, int, float) or is_symbolic(value) for value in values)


def applies(left: Any, right: Any) -> bool:
    """Whether `binary` takes these operands."""
    pair = left, right
    if Dim in map(type, pair) and {*map(type, pair)} <= {Dim, bool, int, float}:
        return True
    return any(isinstance(value, Derived) for value in pair) and are_known(*pair)


def _value(value: Any) -> Any:
    return (
        value._value()
        if isinstance(value, Derived)
        else int(value)
        if type(value) is Dim
        else value
    )


def _ratio(value: Any) -> Ratio | None:
    return value._ratio if isinstance(value, Derived) else ratios.ratio_of(value)


def result_of(function: Callable[..., Any], args: Iterable[Any], computed: Any) -> Any:
    """`computed`, which is `function(*args)` as a run-time float."""
    return Derived(computed, float, lambda: function(*map(_value, args)))


def as_float(value: Any) -> Any:
    return Derived(
        number.convert(as_number(value), float), float, lambda: float(_value(value)), _ratio(value)
    )


def rounded(value: Derived, function: Callable[[Any], int]) -> int:
    found = value._ratio and ratios.rounded(value._ratio, function)
    return function(value._value()) if found is None else found


def numpy_product(extents: Iterable[int]) -> Any:
    """`np.prod` of a shape, which is an `np.int64`."""
    return _numpy_integer(math.prod(extents))


def _numpy_integer(extent: int) -> Any:
    if type(extent := resolved(extent)) is not Dim:
        return np.int64(extent)
    return Derived(as_number(extent), np.int64, lambda: np.int64(int(extent)), _ratio(extent))


def binary(state: EvaluatorState, function: Binary, left: Any, right: Any) -> Any:
    left, right = resolved(left), resolved(right)
    if not applies(left, right):
        return function(left, right)
    if not are_known(left, right):
        return _on_data(function, left, right)
    kinds = python_type(left), python_type(right)
    deferred = state.frames[-1].deferred_comparisons if state.frames else None
    if deferred is not None and function in _COMPARISONS and {*kinds} <= {int, float}:
        if isinstance(outcome := compared_at_run_time(function, left, right), Number):
            deferred.append(outcome)
        return outcome
    if {*kinds} <= {bool, int} and function is not operator.truediv:
        if function is not operator.pow or type(right) is Dim or right >= 0:
            return _on_integers(function, left, right)
        kind: type = float
    else:
        kind = type(function(kinds[0](1), kinds[1](1)))
    a, b = _ratio(left), _ratio(right)

    def value() -> Any:
        return function(_value(left), _value(right))

    if kind is np.int64:
        is_symbolic_too = function in (operator.add, operator.sub, operator.mul) or (
            function in _DIVISIONS and b and b.numerator != 0
        )
        if not (a and b and is_symbolic_too):
            return value()
        return _numpy_integer(_on_integers(function, a.numerator, b.numerator))
    if kind in (bool, np.bool_) and a and b:
        found = ratios.compared(function, a, b)
        return value() if found is None else kind(found)
    state.may_need_constants(left, right)
    if function in _DIVISIONS and b:
        # A guard on the divisor saves a run-time check, which no `try` could catch.
        if not ratios.compared(operator.ne, b, _ZERO):
            return value()
        computed = Number(function(*(number.as_scalar(x, F64) for x in (left, right))))
    elif kind is np.float64 and function in (*_DIVISIONS, operator.pow):
        # NumPy gives an infinity or a NaN where Python raises.
        return value()
    else:
        computed = function(
            *(Number(x._tensor) if isinstance(x, Derived) else as_number(x) for x in (left, right))
        )
    if kind in (bool, np.bool_):
        return computed
    return Derived(computed, kind, value, _ratio_of_result(function, left, right))


def compared_at_run_time(function: Binary, left: Any, right: Any) -> bool | Number:
    """A comparison that records no guard. It is a bool if it has a proof."""
    if any(isinstance(x, Derived | float) for x in (left, right)):
        return Number(function(*(number.as_scalar(x, F64) for x in (left, right))))
    margin = _COMPARISONS[function](left - right)
    if known_at_most(1, margin) or known_at_most(margin, 0):
        return known_at_most(1, margin)
    # Comparing two Tensors that hold extents would be folded, with a guard.
    return Number(number.as_scalar(maximum(margin, 0), BOOL))


def _ratio_of_result(function: Binary, left: Any, right: Any) -> Ratio | None:
    a, b = _ratio(left), _ratio(right)
    if a and not is_symbolic(right) and function in (operator.mul, operator.truediv):
        return ratios.scaled(a, right, 1 if function is operator.mul else -1)
    if b and not is_symbolic(left) and function is operator.mul:
        return ratios.scaled(b, left, 1)
    return a and b and ratios.combined(function, a, b)


def _on_integers(function: Binary, left: Any, right: Any) -> Any:
    """A result that may leave the 64 bits that it has at run time is guarded, or specialised."""
    result = function(left, right)
    if type(result) is Dim and function in (operator.mul, operator.pow, operator.lshift):
        terms = result.polynomial.terms
        is_modest = all(len(atoms) <= 2 and abs(factor) < 1 << 16 for atoms, factor in terms)
        if not (is_modest or ratios.assume_within(result, _LARGEST_INT)):
            return int(result)
    return result


def _on_data(function: Binary, left: Any, right: Any) -> Any:
    """What gives a float, and a comparison that has no proof, are left to run time."""
    is_exact = function not in (operator.truediv, operator.pow) or (
        function is operator.pow and type(right) is int and right >= 0
    )
    if is_exact and float not in (type(left), type(right)):
        with suppress(Undecided):
            result = function(left, right)
            if function not in (operator.floordiv, operator.mod) or not depends_on_data(right):
                return result
    return function(as_number(left), as_number(right))


def held_by(*values: Any) -> Iterator[Any]:
    """Yield the extents and the Derived numbers that `values` hold, at any depth."""
    for holder in state_of([values], {}):
        parts = (
            holder.flat
            if isinstance(holder, np.ndarray) and holder.dtype == object
            else parts_of(holder)
        )
        yield from (part for part in parts if type(part) is Dim or isinstance(part, Derived))


def specialised(value: Any) -> Any:
    """`value` with Python's own numbers, for code that may keep one or test its type.

    Lists, dicts and attributes are changed in place, which a program cannot tell.
    """
    if next(held_by(value), None) is None:
        return value
    for holder in state_of([[value]], {}):
        if isinstance(holder, BaseException):
            holder.args = _plain(holder.args)
        elif isinstance(holder, list | dict):
            for key, item in [*(holder.items() if isinstance(holder, dict) else enumerate(holder))]:
                if (plain := _plain(item)) is not item:
                    holder[key] = plain
    return _plain(value)


def _plain(value: Any) -> Any:
    if isinstance(value, slice):
        return slice(*_plain((value.start, value.stop, value.step)))
    if not isinstance(value, tuple | frozenset):
        return _value(value)
    items = [*map(_plain, value)]
    if all(map(operator.is_, items, value)):
        return value
    base: Any = tuple if isinstance(value, tuple) else frozenset
    return base.__new__(type(value), items)
