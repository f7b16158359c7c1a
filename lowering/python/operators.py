"""Python's operators, where they meet run-time values or the user's own special methods."""

import operator
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice, takewhile
from typing import Any

import numpy as np

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.lowering.python import control, strict
from msir.lowering.python.control import Condition
from msir.lowering.python.journal import PLACES
from msir.lowering.python.machine import Machine
from msir.lowering.python.origins import user_method
from msir.lowering.python.outside import BUFFERS
from msir.lowering.python.values import (
    LONGEST_SEQUENCE,
    UNBOUND,
    Choice,
    Cursor,
    Span,
    View,
    describe,
    is_run_time,
    python_type,
    too_long,
    varies,
)
from msir.runtime import number
from msir.runtime.functions import arithmetic, indexing
from msir.runtime.number import Number
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor, clock, is_constant, spec_of_tensor
from msir.runtime.tensor.graph import not_constant

_NAMES = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow", "@": "matmul",
    "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift",
    "==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge",
}  # fmt: skip
_MIRRORS = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_UNARY = {"+": "pos", "-": "neg", "~": "invert"}


def truth(machine: Machine, value: Any) -> Any:
    """A bool, or a Number that is one."""
    if isinstance(value, Choice):
        return control.distribute(machine, value, lambda option: truth(machine, option))
    if isinstance(value, Number) and number.kind_of(value) is bool:
        return value
    if isinstance(value, Number | Tensor):
        return number.from_tensor(
            arithmetic.truth(value if isinstance(value, Tensor) else value._tensor)
        )
    for name in ("__bool__", "__len__"):
        if method := user_method(value, name):
            return truth(machine, machine.call(method, value))
    return bool(value)


def negation(condition: Condition) -> Condition:
    return Number(~condition._tensor) if isinstance(condition, Number) else not condition


def some(machine: Machine, values: Any, test: Callable[[Any], Any]) -> Condition:
    """Whether an item passes `test`. Later ones are only tested while none has."""
    found: Condition = False

    def passes(item: Any) -> Any:
        return truth(machine, test(item))

    with closing(iterate_until(machine, values, lambda: found is not False)) as remaining:
        for item in remaining:
            found = control.branch(machine, found, lambda: True, partial(passes, item))
            if found is True:
                break
    return found


def every(machine: Machine, values: Any, test: Callable[[Any], Any]) -> Condition:
    return negation(some(machine, values, lambda item: negation(truth(machine, test(item)))))


def unary(machine: Machine, symbol: str, value: Any) -> Any:
    if symbol == "not":
        return negation(truth(machine, value))
    name = f"__{_UNARY[symbol]}__"
    method = user_method(value, name)
    return machine.call(method, value) if method else getattr(operator, name)(value)


def binary(machine: Machine, symbol: str, left: Any, right: Any) -> Any:
    if isinstance(left, Choice) or isinstance(right, Choice):
        return control.resolving(machine, [left, right], lambda a, b: binary(machine, symbol, a, b))
    if symbol in ("is", "is not", "in", "not in"):
        found = (
            _identical(machine, left, right)
            if symbol.startswith("is")
            else contains(machine, right, left)
        )
        return negation(found) if "not" in symbol else found
    in_place = symbol not in _NAMES
    name = _NAMES[symbol[:-1] if in_place else symbol]
    if (
        name in ("eq", "ne")
        and isinstance(left, tuple | list | dict)
        and type(left) is type(right) is not View
        and varies(left, right)
    ):
        equal = _equal_containers(machine, left, right)
        return equal if name == "eq" else negation(equal)
    for method, operand, other in _users_methods(name, in_place, left, right):
        if (result := machine.call(method, operand, other)) is not NotImplemented:
            return result
    _check_operands(name, left, right)
    machine.expose(
        side for side in (left, right) if not isinstance(side, (*PLACES, tuple)) or name in _MIRRORS
    )
    # Beside a Tensor a list is an operand of arithmetic, so `+=` does not extend it.
    in_place &= not (isinstance(left, list) and isinstance(right, Tensor))
    if in_place and isinstance(left, PLACES):
        machine.touch(left)
        machine.changed(left)
        right = items(machine, right) if isinstance(left, list) and name == "add" else right
    elif in_place and isinstance(left, BUFFERS):
        mutate(machine, left)
    if isinstance(left, np.ndarray | np.generic) and isinstance(right, Number):
        raise not_constant("arithmetic with NumPy")
    return getattr(operator, f"__{'i' * in_place}{name}__")(left, right)


def _users_methods(name: str, in_place: bool, left: Any, right: Any) -> list[tuple[Any, Any, Any]]:
    """Those that Python would try first, in its order, each with its two arguments."""
    mirrored = f"__{_MIRRORS.get(name, f'r{name}')}__"
    tries = [(user_method(left, f"__{name}__"), left, right)]
    is_formatting = isinstance(left, str) and name == "mod"
    if not (is_formatting or isinstance(left, Tensor | tuple | list | np.ndarray)):
        reflected = user_method(right, mirrored)
        is_subclass = type(right) is not type(left) and isinstance(right, type(left))
        overrides = name in _MIRRORS or reflected is not user_method(left, mirrored)
        tries.insert(0 if is_subclass and overrides else 1, (reflected, right, left))
    if in_place:
        tries.insert(0, (user_method(left, f"__i{name}__"), left, right))
    return [attempt for attempt in tries if attempt[0]]


def _check_operands(name: str, left: Any, right: Any) -> None:
    for sequence, count in ((left, right), (right, left)):
        if (
            name == "mul"
            and isinstance(sequence, str | tuple | list)
            and isinstance(count, int)
            and len(sequence) * count > LONGEST_SEQUENCE
        ):
            raise too_long()
    sequences = isinstance(left, str | tuple | list) and isinstance(right, str | tuple | list)
    if name == "add" and sequences and len(left) + len(right) > LONGEST_SEQUENCE:
        raise too_long()
    if isinstance(left, int) and isinstance(right, int):
        bits = {
            "pow": (abs(left).bit_length() - 1) * right,
            "lshift": right * bool(left),
            "mul": left.bit_length() + right.bit_length(),
        }.get(name, 0)
        if bits > LONGEST_SEQUENCE:
            raise refusal(
                OverflowError(
                    f"an int of more than {LONGEST_SEQUENCE} bits cannot be computed at compile time"
                )
            )


def _identical(machine: Machine, left: Any, right: Any) -> Condition:
    if left is right:
        return True
    if isinstance(left, Number) or isinstance(right, Number):
        if python_type(left) is not python_type(right):
            return False
        if python_type(left) is not bool:
            raise not_constant("`is` between numbers")
        return negation(left != right)
    machine.compares_identity |= isinstance(left, Tensor) and isinstance(right, Tensor)
    for other, tracked in machine.aliases.of(left):
        if other is right:
            if not (tracked and isinstance(left, Tensor)):
                raise not_constant(
                    "`is` between objects that a variable condition may have made the same"
                )
            return negation(truth(machine, machine.identity(left) != machine.identity(right)))
    return False


def equals(machine: Machine, left: Any, right: Any) -> Condition:
    """The comparison that containers make of their items."""
    if left is right and not isinstance(left, Number):
        return True
    same: Condition = truth(machine, binary(machine, "==", left, right))
    return same


def _equal_containers(machine: Machine, left: Any, right: Any) -> Condition:
    if len(left) != len(right) or (isinstance(left, dict) and left.keys() != right.keys()):
        return False
    keys = left if isinstance(left, dict) else range(len(left))
    return every(machine, keys, lambda key: equals(machine, left[key], right[key]))


def contains(machine: Machine, container: Any, value: Any) -> Any:
    if method := user_method(container, "__contains__"):
        return truth(machine, machine.call(method, container, value))
    if isinstance(container, Tensor):
        return truth(machine, (container == value).any())
    if isinstance(container, dict) and (isinstance(value, Parameter) or not is_run_time(value)):
        return key_of(container, value) in container
    if isinstance(container, str) or not varies(container, value):
        return value in container
    return some(machine, container, lambda item: equals(machine, item, value))


def iterate(machine: Machine, value: Any) -> Iterable[Any]:
    """Something to loop over, which advances at compile time."""
    if isinstance(value, Choice | Span):
        raise not_constant(f"taking the items of a {describe(value)}")
    machine.outside.check_usable(machine.usable(value))
    if method := user_method(value, "__iter__"):
        value = machine.call(method, value)
    if user_method(value, "__next__"):
        return _steps(lambda _: machine.call(type(value).__next__, value), StopIteration)
    if user_method(value, "__getitem__") and not hasattr(type(value), "__iter__"):
        return _steps(lambda position: getitem(machine, value, position), IndexError)
    if isinstance(value, Number):
        raise TypeError(f"'{python_type(value).__name__}' object is not iterable")
    iterator: Iterable[Any] = iter(value)
    return iterator


def _steps(step: Callable[[int], Any], end: type[Exception]) -> Iterable[Any]:
    for position in range(LONGEST_SEQUENCE + 1):
        try:
            yield step(position)
        except end:
            return


def iterate_until(
    machine: Machine, value: Any, may_have_stopped: Callable[[], bool]
) -> Generator[Any, None, None]:
    """The items, for a consumer that a variable can stop.

    The graph needs them all. So taking one that a run may not take must leave no trace.
    """
    started, iterator = next(clock), iter(iterate(machine, value))
    is_overrun = False
    while True:
        if may_have_stopped() and not isinstance(value, Tensor | tuple | list | range):
            item, is_overrun = _quiet_step(machine, iterator, value, started), True
        else:
            item = next(iterator, UNBOUND)
        if item is UNBOUND:
            break
        try:
            yield item
        except GeneratorExit:
            break
    if is_overrun and (isinstance(value, Cursor) or user_method(value, "__next__")):
        error = TypeError("a variable decided how far this iterator has advanced")
        machine.spoil(value, refusal(error, "make a new one, or use a list and an index"))


def _quiet_step(machine: Machine, iterator: Iterator[Any], owner: Any, started: int) -> Any:
    last = machine.block.last_op
    try:
        with machine.journal.trial() as trial:
            item = next(iterator, UNBOUND)
    except Exception as error:
        refusal(error, "a variable decides whether this item is taken, so taking it must not fail")
        raise
    has_effects = False
    for place, state in trial.changes.values():
        machine.journal.write(place, state)
        is_its_own = isinstance(place, Cursor) or place is getattr(owner, "__dict__", None)
        has_effects |= not is_its_own and machine.journal.born(place) < started
    added = takewhile(lambda op: op is not last, reversed(machine.block.ops))
    if has_effects or any(isinstance(inner, ge.Print) for op in added for inner in op.walk()):
        raise refusal(
            TypeError(
                "taking the next item has an effect, and a variable decides whether it is taken"
            )
        )
    return item


def items(machine: Machine, value: Any) -> list[Any]:
    if isinstance(value, range) and value[LONGEST_SEQUENCE:]:
        raise too_long()
    found = list(islice(iterate(machine, value), LONGEST_SEQUENCE + 1))
    if len(found) > LONGEST_SEQUENCE:
        raise too_long()
    machine.own(found)
    return found


def key_of(mapping: dict[Any, Any], key: Any) -> Any:
    """A constant Tensor finds the key that holds the same elements."""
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
    if isinstance(key, slice) and varies(key):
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


def getitem(machine: Machine, container: Any, key: Any) -> Any:
    if isinstance(container, Choice) or isinstance(key, Choice):
        return control.resolving(machine, [container, key], lambda *pair: getitem(machine, *pair))
    if method := user_method(container, "__getitem__"):
        return machine.call(method, container, key)
    _check_key(container, key)
    if isinstance(container, Tensor):
        return indexing.read(container, key)
    if isinstance(key, Tensor | Number) and _is_sequence(container):
        machine.check(strict.variable_index, container, key, machine.conditions)
        if is_run_time(key):
            return _choose(machine, _position(container, key), list(container))
    if isinstance(container, dict):
        if hasattr(container, "__missing__"):
            machine.touch(container)
        if isinstance(key, Number):
            return _look_up(machine, list(container.items()), key)
        key = key_of(container, key)
    return machine.usable(container[key])


def _choose(machine: Machine, position: Tensor, options: Sequence[Any]) -> Any:
    kinds = {type(option) for option in options}
    if len(kinds) == 1 and (kind := kinds.pop()) in number.DTYPES:
        return number.from_tensor(Tensor(np.array(options, number.DTYPES[kind].numpy))[position])
    return control.distribute(machine, Choice(position, options), lambda option: option)


def _look_up(machine: Machine, entries: Sequence[tuple[Any, Any]], key: Number) -> Any:
    if not entries:
        raise KeyError("a key that is computed at run time is not in the dict")
    found = truth(machine, binary(machine, "==", key, entries[0][0]))
    return control.branch(
        machine, found, lambda: entries[0][1], lambda: _look_up(machine, entries[1:], key)
    )


def setitem(machine: Machine, container: Any, key: Any, value: Any) -> None:
    if isinstance(container, Choice) or isinstance(key, Choice):
        control.resolving(
            machine, [container, key], lambda owner, at: setitem(machine, owner, at, value)
        )
    elif method := user_method(container, "__setitem__"):
        machine.call(method, container, key, value)
    elif isinstance(container, Tensor):
        _check_key(container, key)
        indexing.write(container, key, value)
    else:
        _check_key(container, key)
        if isinstance(container, list):
            machine.check(strict.list_assignment, key, value)
            if is_run_time(key):
                choice = Choice(_position(container, key), range(len(container)))
                return setitem(machine, container, choice, value)
            value = items(machine, value) if isinstance(key, slice) else value
        mutate(machine, container)
        container[key_of(container, key) if isinstance(container, dict) else key] = value


def mutate(machine: Machine, container: Any) -> None:
    if isinstance(container, PLACES):
        machine.touch(container)
        machine.changed(container)
    elif (isinstance(container, BUFFERS) and machine.conditions) or (
        machine.is_outside(container) and hasattr(container, "__setitem__")
    ):
        raise refusal(TypeError(f"a graph cannot change a {type(container).__name__} in place"))
    else:
        machine.expose([container])
