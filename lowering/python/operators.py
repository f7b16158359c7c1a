"""Evaluation of Python's operators on run-time values and on objects with user-defined methods."""

import operator
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from msir.dialects.diagnostics import refusal
from msir.dialects.symbolic import Dim, is_static
from msir.lowering.python import control, derived, early_exit, strict
from msir.lowering.python.control import Condition
from msir.lowering.python.environment import BUFFERS
from msir.lowering.python.iterators import check_length
from msir.lowering.python.iterators import items as items
from msir.lowering.python.iterators import iterate as iterate
from msir.lowering.python.journal import PLACES
from msir.lowering.python.origins import user_method
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import (
    MAX_SEQUENCE_LENGTH,
    Choice,
    DictView,
    LocalVariable,
    ReplayableIterator,
    describe,
    has_dims,
    is_run_time,
    python_type,
    too_long,
    varies,
)
from msir.runtime import number
from msir.runtime.functions import arithmetic, indexing
from msir.runtime.number import Number
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor, is_constant, spec_of_tensor
from msir.runtime.tensor.core import not_constant, program_key

_NAMES = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow", "@": "matmul",
    "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift",
    "==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge",
}  # fmt: skip
_REFLECTED_COMPARISONS = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_UNARY = {"+": "pos", "-": "neg", "~": "invert"}


def truth(state: EvaluatorState, value: Any) -> Any:
    """Return the truth of `value`, as a bool or as a Number of kind bool."""
    if isinstance(value, Choice):
        return control.distribute(state, value, lambda option: truth(state, option))
    if type(value) is Dim:
        return binary(state, "!=", value, 0)
    if isinstance(value, Number) and number.kind_of(value) is bool:
        return value
    if isinstance(value, Number | Tensor):
        return number.from_tensor(
            arithmetic.truth(value if isinstance(value, Tensor) else value._tensor)
        )
    for name in ("__bool__", "__len__"):
        if method := user_method(value, name):
            return truth(state, state.call(method, value))
    return bool(value)


def negation(condition: Condition) -> Condition:
    return Number(~condition._tensor) if isinstance(condition, Number) else not condition


def some(state: EvaluatorState, values: Any, test: Callable[[Any], Any]) -> Condition:
    """Return whether any item passes `test`, short-circuiting as `any` does."""
    found = LocalVariable("$found", False)

    def visit(item: Any) -> None:
        state.count_steps(1)
        state.journal.write(found, truth(state, test(item)))

    early_exit.visit_until(state, values, found, visit)
    result: Condition = found.value
    return result


def every(state: EvaluatorState, values: Any, test: Callable[[Any], Any]) -> Condition:
    return negation(some(state, values, lambda item: negation(truth(state, test(item)))))


def unary(state: EvaluatorState, symbol: str, value: Any) -> Any:
    if symbol == "not":
        return negation(truth(state, value))
    if isinstance(value, Choice):
        return control.distribute(state, value, partial(unary, state, symbol))
    name = f"__{_UNARY[symbol]}__"
    method = user_method(value, name)
    return state.call(method, value) if method else getattr(operator, name)(value)


def binary(state: EvaluatorState, symbol: str, left: Any, right: Any) -> Any:
    if isinstance(left, Choice) or isinstance(right, Choice):
        return control.case_split(state, [left, right], lambda a, b: binary(state, symbol, a, b))
    if symbol in ("is", "is not", "in", "not in"):
        found = (
            _identical(state, left, right)
            if symbol.startswith("is")
            else contains(state, right, left)
        )
        return negation(found) if "not" in symbol else found
    in_place = symbol not in _NAMES
    name = _NAMES[symbol[:-1] if in_place else symbol]
    if derived.applies(left, right):
        return derived.binary(state, getattr(operator, f"__{name}__"), left, right)
    if (
        name in ("eq", "ne")
        and isinstance(left, tuple | list | dict)
        and type(left) is type(right) is not DictView
        and (varies(left, right) or has_dims(left, right))
    ):
        equal = _equal_containers(state, left, right)
        return equal if name == "eq" else negation(equal)
    for method, operand, other in _user_methods(name, in_place, left, right):
        if (result := state.call(method, operand, other)) is not NotImplemented:
            return result
    _check_operands(name, left, right)
    state.escape(
        side
        for side in (left, right)
        if not isinstance(side, (*PLACES, tuple)) or name in _REFLECTED_COMPARISONS
    )
    # With a Tensor on the right, `+=` on a list is arithmetic and does not extend the list.
    in_place &= not (isinstance(left, list) and isinstance(right, Tensor))
    if in_place and isinstance(left, PLACES):
        state.before_write(left)
        state.invalidate_aliases(left)
        right = items(state, right) if isinstance(left, list) and name == "add" else right
    elif in_place and isinstance(left, BUFFERS):
        mutate(state, left)
    if isinstance(left, np.ndarray | np.generic) and isinstance(right, Number):
        raise not_constant("arithmetic with NumPy")
    result = getattr(operator, f"__{'i' * in_place}{name}__")(left, right)
    return state.views.augment(name, left, result) if in_place else result


def _user_methods(name: str, in_place: bool, left: Any, right: Any) -> list[tuple[Any, Any, Any]]:
    """Return the user-defined methods that Python would try, in order, with their operands."""
    mirrored = f"__{_REFLECTED_COMPARISONS.get(name, f'r{name}')}__"
    tries = [(user_method(left, f"__{name}__"), left, right)]
    is_formatting = isinstance(left, str) and name == "mod"
    if not (is_formatting or isinstance(left, Tensor | tuple | list | np.ndarray)):
        reflected = user_method(right, mirrored)
        is_subclass = type(right) is not type(left) and isinstance(right, type(left))
        overrides = name in _REFLECTED_COMPARISONS or reflected is not user_method(left, mirrored)
        tries.insert(0 if is_subclass and overrides else 1, (reflected, right, left))
    if in_place:
        tries.insert(0, (user_method(left, f"__i{name}__"), left, right))
    return [attempt for attempt in tries if attempt[0]]


def _check_operands(name: str, left: Any, right: Any) -> None:
    for sequence, count in ((left, right), (right, left)):
        if (
            name == "mul"
            and isinstance(sequence, str | bytes | bytearray | tuple | list | deque)
            and isinstance(count, int)
            and len(sequence) * count > MAX_SEQUENCE_LENGTH
        ):
            raise too_long()
    sequences = isinstance(left, str | tuple | list) and isinstance(right, str | tuple | list)
    if name == "add" and sequences and len(left) + len(right) > MAX_SEQUENCE_LENGTH:
        raise too_long()
    if isinstance(left, int) and isinstance(right, int) and is_static((left, right)):
        bits = {
            "pow": (abs(left).bit_length() - 1) * right,
            "lshift": right * bool(left),
            "mul": left.bit_length() + right.bit_length(),
        }.get(name, 0)
        if bits > MAX_SEQUENCE_LENGTH:
            raise refusal(
                OverflowError(
                    f"an int of more than {MAX_SEQUENCE_LENGTH} bits cannot be computed at compile time"
                )
            )


def _identical(state: EvaluatorState, left: Any, right: Any) -> Condition:
    if left is right:
        return True
    if isinstance(left, Number) or isinstance(right, Number):
        if python_type(left) is not python_type(right):
            return False
        if python_type(left) is not bool:
            raise not_constant("`is` between numbers")
        return negation(left != right)
    state.compares_identity |= isinstance(left, Tensor) and isinstance(right, Tensor)
    for other, tracked in state.aliases.of(left):
        if other is right:
            if not (tracked and isinstance(left, Tensor)):
                raise not_constant(
                    "`is` between objects that a variable condition may have made the same"
                )
            return negation(truth(state, state.identity(left) != state.identity(right)))
    return False


def equals(state: EvaluatorState, left: Any, right: Any) -> Condition:
    """Compare as containers compare their items: by identity first, and then with `==`."""
    if left is right and not isinstance(left, Number):
        return True
    same: Condition = truth(state, binary(state, "==", left, right))
    return same


def _equal_containers(state: EvaluatorState, left: Any, right: Any) -> Condition:
    if len(left) != len(right) or (isinstance(left, dict) and left.keys() != right.keys()):
        return False
    keys = left if isinstance(left, dict) else range(len(left))
    return every(state, keys, lambda key: equals(state, left[key], right[key]))


def contains(state: EvaluatorState, container: Any, value: Any) -> Any:
    if method := user_method(container, "__contains__"):
        return truth(state, state.call(method, container, value))
    if isinstance(container, Tensor):
        equal: Any = container == value
        return truth(state, equal.any() if isinstance(equal, Tensor) else equal)
    if isinstance(container, dict) and (isinstance(value, Parameter) or not is_run_time(value)):
        return key_of(container, value) in container
    # A range finds only an int without a search.
    if type(value) not in (int, bool) and isinstance(container, range):
        check_length(container)
    is_lazy = isinstance(container, ReplayableIterator)
    if isinstance(container, str) or not (is_lazy or varies(container, value)):
        return value in container
    return some(state, container, lambda item: equals(state, item, value))


def key_of(mapping: dict[Any, Any], key: Any) -> Any:
    """Return the key to look up. A constant Tensor matches a key with the same elements."""
    if isinstance(key, Tensor) and not isinstance(key, Parameter):
        if not is_constant(key):
            raise not_constant("the key of a dict")
        alike = (
            other
            for other in mapping
            if type(other) is Tensor and spec_of_tensor(other) == spec_of_tensor(key)
        )
        return next((other for other in alike if (other == key).all()), key)
    return key


def _check_key(container: Any, key: Any) -> None:
    if isinstance(key, slice) and not isinstance(container, Tensor) and varies(key):
        raise not_constant(f"a bound of a slice of a {python_type(container).__name__}")


def _position(container: Sequence[Any], key: Any) -> Tensor:
    index = number.as_scalar(key) if isinstance(key, Number) else key
    if index.dtype.is_inexact or index.size != 1:
        raise TypeError(
            f"the index of a {type(container).__name__} must be an integer scalar, got {describe(key)}"
        )
    if not len(container):
        raise IndexError(f"{type(container).__name__} index out of range")
    return indexing.checked(index.reshape(()), len(container), 0)


def _is_sequence(container: Any) -> bool:
    return isinstance(container, tuple | list | str | range) or (
        hasattr(container, "cells") and hasattr(container, "__len__")
    )


def getitem(state: EvaluatorState, container: Any, key: Any) -> Any:
    if isinstance(container, Choice) or isinstance(key, Choice):
        return control.case_split(state, [container, key], lambda *pair: getitem(state, *pair))
    if method := user_method(container, "__getitem__"):
        return state.call(method, container, key)
    _check_key(container, key)
    if isinstance(container, Tensor):
        return indexing.read(container, program_key(key))
    if isinstance(key, Tensor | Number) and _is_sequence(container):
        state.check(strict.variable_index, container, key, state.conditions)
        if is_run_time(key):
            return _choose(state, _position(container, key), list(container))
    if isinstance(container, dict):
        if hasattr(container, "__missing__"):
            state.before_write(container)
        if isinstance(key, Number):
            return _look_up(state, list(container.items()), key)
        key = key_of(container, key)
    return state.require_valid(container[key])


def _choose(state: EvaluatorState, position: Tensor, options: Sequence[Any]) -> Any:
    kinds = {type(option) for option in options}
    if len(kinds) == 1 and (kind := kinds.pop()) in number.DTYPES:
        return number.from_tensor(Tensor(np.array(options, number.DTYPES[kind].numpy))[position])
    return control.distribute(state, Choice(position, options), lambda option: option)


def _look_up(state: EvaluatorState, entries: Sequence[tuple[Any, Any]], key: Number) -> Any:
    if not entries:
        raise KeyError("a key that is computed at run time is not in the dict")
    found = truth(state, binary(state, "==", key, entries[0][0]))
    return control.branch(
        state, found, lambda: entries[0][1], lambda: _look_up(state, entries[1:], key)
    )


def setitem(state: EvaluatorState, container: Any, key: Any, value: Any) -> None:
    if isinstance(container, Choice) or isinstance(key, Choice):
        control.case_split(
            state, [container, key], lambda owner, at: setitem(state, owner, at, value)
        )
    elif method := user_method(container, "__setitem__"):
        state.call(method, container, key, value)
    elif isinstance(container, Tensor):
        control.case_split(state, [value], partial(indexing.write, container, program_key(key)))
    else:
        _check_key(container, key)
        if isinstance(container, list):
            state.check(strict.list_assignment, key, value)
            if is_run_time(key):
                choice = Choice(_position(container, key), range(len(container)))
                return setitem(state, container, choice, value)
            value = items(state, value) if isinstance(key, slice) else value
        mutate(state, container)
        container[key_of(container, key) if isinstance(container, dict) else key] = value


def mutate(state: EvaluatorState, container: Any) -> None:
    if isinstance(container, PLACES):
        state.before_write(container)
        state.invalidate_aliases(container)
    elif (isinstance(container, BUFFERS) and state.conditions) or (
        state.is_captured(container) and hasattr(container, "__setitem__")
    ):
        raise refusal(TypeError(f"a graph cannot change a {type(container).__name__} in place"))
    else:
        state.escape([container])
