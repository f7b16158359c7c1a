"""The built-in functions and methods that must know about run-time values, or about the user's
special methods. The others are simply called. Each takes the Machine first.
"""

import dataclasses
import operator
import sys
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.diagnostics import is_refusal, refusal
from msir.lowering.python import attributes, control, mathematics, operators, strict, strings
from msir.lowering.python.machine import Machine
from msir.lowering.python.operators import items, truth
from msir.lowering.python.origins import user_method
from msir.lowering.python.values import (
    UNBOUND,
    Cursor,
    Span,
    Template,
    View,
    is_run_time,
    python_type,
    varies,
)
from msir.runtime import number
from msir.runtime.functions import arithmetic
from msir.runtime.number import Number
from msir.runtime.tensor import Tensor, dispatch
from msir.runtime.tensor import control as checks
from msir.runtime.tensor.graph import not_constant

Rule = TypeVar("Rule", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = dict(mathematics.FUNCTIONS)
METHODS: dict[tuple[type, str], Callable[..., Any]] = {}


def _replaces(*functions: Any) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        FUNCTIONS.update(dict.fromkeys(functions, rule))
        return rule

    return register


def _lazy(machine: Machine, values: Any) -> Any:
    """What `map` and its kin give. All of it is computed at once."""
    return tuple(values) if machine.mode.strict else Cursor(list(values))


@_replaces(print)
def _print(
    machine: Machine,
    *values: Any,
    sep: Any = " ",
    end: Any = "\n",
    file: Any = None,
    flush: bool = False,
) -> None:
    if file not in (None, sys.stdout) or varies(end):
        raise refusal(
            TypeError("print in a graph writes to standard output, with a constant `end`")
        )

    def emit(text: str | Template) -> None:
        line = text if isinstance(text, Template) else Template([text])
        dispatch.apply_all(
            ge.Print,
            line.tensors,
            format=line.text,
            end="\n" if end is None else end,
            flush=bool(flush),
        )

    texts = [strings.text_of(machine, value, "p") for value in values]
    control.resolving(
        machine,
        [strings.concatenate(machine, strings.separated(" " if sep is None else sep, texts))],
        emit,
    )


def _converter(kind: type) -> Callable[..., Any]:
    def convert(machine: Machine, *args: Any, **kwargs: Any) -> Any:
        if len(args) != 1 or kwargs:
            return kind(*args, **kwargs)
        machine.check(strict.conversion, kind.__name__, args[0])
        method = user_method(args[0], f"__{kind.__name__}__")
        if isinstance(args[0], Template):
            raise not_constant(f"{kind.__name__}() of a string")
        return machine.call(method, args[0]) if method else number.convert(args[0], kind)

    return convert


FUNCTIONS |= {kind: _converter(kind) for kind in (int, float)}


@_replaces(bool, operator.truth)
def _bool(machine: Machine, value: Any = False, /) -> Any:
    if machine.mode.strict and isinstance(value, Tensor):
        return value.astype(t.BOOL)
    return truth(machine, value)


@_replaces(str)
def _str(machine: Machine, value: Any = "", /, *args: Any, **kwargs: Any) -> Any:
    machine.check(strict.conversion, "str", value)
    if args or kwargs:
        return str(value, *args, **kwargs)
    return strings.text_of(
        machine, value, "r" if machine.mode.strict and isinstance(value, Tensor) else "s"
    )


@_replaces(repr)
def _repr(machine: Machine, value: Any, /) -> Any:
    return strings.text_of(machine, value, "r")


@_replaces(format)
def _format(machine: Machine, value: Any, spec: str = "", /) -> Any:
    return strings.text_of(machine, value, "", spec)


@_replaces(type)
def _type(machine: Machine, value: Any, /) -> Any:
    return python_type(value)


@_replaces(isinstance)
def _isinstance(machine: Machine, value: Any, kinds: Any, /) -> bool:
    kind = python_type(value)
    return isinstance(value, kinds) if kind is type(value) else issubclass(kind, kinds)


@_replaces(getattr)
def _getattr(machine: Machine, owner: Any, name: str, default: Any = UNBOUND, /) -> Any:
    machine.check(strict.builtin_getattr, owner)
    return _attribute_or(machine, owner, name, default)


def _attribute_or(machine: Machine, owner: Any, name: str, default: Any) -> Any:
    try:
        return attributes.read(machine, owner, name)
    except AttributeError as error:
        if default is UNBOUND or is_refusal(error):
            raise
    return default


@_replaces(hasattr)
def _hasattr(machine: Machine, owner: Any, name: str, /) -> bool:
    if python_type(owner) is not type(owner):
        return hasattr(python_type(owner), name)
    return _attribute_or(machine, owner, name, machine) is not machine


FUNCTIONS[setattr] = attributes.write


@_replaces(vars)
def _vars(machine: Machine, owner: Any, /) -> Any:
    if not hasattr(owner, "__dict__"):
        raise TypeError("vars() argument must have __dict__ attribute")
    return attributes.read(machine, owner, "__dict__")


@_replaces(super)
def _super(machine: Machine, *args: Any) -> Any:
    if args:
        return super(*args)
    frame = machine.frames[-1]
    if "__class__" not in frame.variables or not frame.arguments:
        raise RuntimeError("super(): no arguments")
    return super(frame.variables["__class__"].cell_contents, next(iter(frame.arguments.values())))


def _special(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    def apply(machine: Machine, value: Any, /, *args: Any, **kwargs: Any) -> Any:
        method = user_method(value, name)
        if method is None:
            return function(value, *args, **kwargs)
        return machine.call(method, value, *args, **kwargs)

    return apply


FUNCTIONS |= {function: _special(function, f"__{function.__name__}__") for function in (abs, round)}


@_replaces(len)
def _len(machine: Machine, value: Any, /) -> Any:
    return (
        span_length(value) if isinstance(value, Span) else _special(len, "__len__")(machine, value)
    )


def span_length(span: Span) -> Any:
    count = number.as_scalar((span.start - span.stop) // span.step)
    return number.from_tensor(arithmetic.maximum(-count, 0))


@_replaces(range)
def _range(machine: Machine, *bounds: Any) -> Any:
    numbers = [
        number.from_tensor(bound) if isinstance(bound, Tensor) else bound for bound in bounds
    ]
    typical = range(
        *(python_type(bound)(1) if isinstance(bound, Number) else bound for bound in numbers)
    )
    if not varies(*numbers):
        return typical
    if len(numbers) == 1:
        numbers.insert(0, 0)
    start, stop, step = (*numbers, 1)[:3]
    checks.check(number.as_scalar(step) != 0, ValueError, "range() arg 3 must not be zero")
    return Span(start * 1, stop * 1, step * 1)


def _collection(machine: Machine, values: Any = (), /, *, kind: Any) -> Any:
    return kind(
        values.tolist()
        if isinstance(values, np.ndarray) and values.ndim == 1
        else items(machine, values)
    )


FUNCTIONS |= {kind: partial(_collection, kind=kind) for kind in (tuple, list, set, frozenset)}


@_replaces(iter)
def _iter(machine: Machine, source: Any, sentinel: Any = UNBOUND, /) -> Any:
    if sentinel is not UNBOUND:
        return Cursor(iter(partial(machine.call, source), sentinel))
    return source if isinstance(source, Cursor) else Cursor(operators.iterate(machine, source))


@_replaces(next)
def _next(machine: Machine, iterator: Any, /, *default: Any) -> Any:
    machine.outside.check_usable(iterator)
    if user_method(iterator, "__next__"):
        iterator = iter(operators.iterate(machine, iterator))
    return next(iterator, *default)


def _can_wait(machine: Machine, *iterables: Any) -> bool:
    """Whether taking their items computes nothing, so that a loop may see its own changes."""
    return not machine.mode.strict and all(
        type(machine.usable(values)) in (list, tuple, range) for values in iterables
    )


@_replaces(enumerate)
def _enumerate(machine: Machine, iterable: Any, start: Any = 0) -> Any:
    if _can_wait(machine, iterable) and isinstance(start, int):
        return Cursor(enumerate(iterable, start))
    return _lazy(machine, [(start + at, item) for at, item in enumerate(items(machine, iterable))])


@_replaces(zip)
def _zip(machine: Machine, *iterables: Any, strict: bool = False) -> Any:
    groups = zip(*(operators.iterate(machine, values) for values in iterables), strict=strict)
    if _can_wait(machine, *iterables):
        return Cursor(groups)
    return _lazy(machine, items(machine, groups))


@_replaces(map)
def _map(machine: Machine, function: Any, first: Any, /, *others: Any) -> Any:
    return _lazy(
        machine, [machine.call(function, *group) for group in _zip(machine, first, *others)]
    )


@_replaces(filter)
def _filter(machine: Machine, function: Any, values: Any, /) -> Any:
    def passes(item: Any) -> Any:
        return truth(machine, item if function is None else machine.call(function, item))

    return _lazy(machine, [item for item in items(machine, values) if passes(item)])


@_replaces(sum)
def _sum(machine: Machine, values: Any, /, start: Any = 0) -> Any:
    if isinstance(start, str):
        raise TypeError("sum() can't sum strings")
    return reduce(partial(operators.binary, machine, "+"), items(machine, values), start)


@_replaces(any)
def _any(machine: Machine, values: Any, /) -> Any:
    return operators.some(machine, values, lambda item: item)


@_replaces(all)
def _all(machine: Machine, values: Any, /) -> Any:
    return operators.every(machine, values, lambda item: item)


@_replaces(operator.is_)
def _is(machine: Machine, left: Any, right: Any, /) -> Any:
    return operators.binary(machine, "is", left, right)


@_replaces(operator.is_not)
def _is_not(machine: Machine, left: Any, right: Any, /) -> Any:
    return operators.binary(machine, "is not", left, right)


def _giving(value: Any) -> Callable[[], Any]:
    return lambda: value


def _keyed(machine: Machine, values: Iterable[Any], key: Any) -> list[tuple[Any, ...]]:
    """For each item, a tuple that begins with what is compared and ends with the item."""
    return [(item,) if key is None else (machine.call(key, item), item) for item in values]


def _extremum(
    symbol: str, machine: Machine, *args: Any, key: Any = None, default: Any = UNBOUND
) -> Any:
    values = items(machine, args[0]) if len(args) == 1 else args
    if not values and default is UNBOUND:
        return (max if symbol == ">" else min)(())
    if not values:
        return default

    def better(best: Any, rival: Any) -> Any:
        wins = truth(machine, operators.binary(machine, symbol, rival[0], best[0]))
        if (
            isinstance(wins, Number)
            and key is None
            and any(isinstance(pair[0], Tensor) for pair in (best, rival))
        ):
            # Beside a Tensor, a number that wins becomes a Tensor too.
            return (arithmetic.where(wins._tensor, rival[0], best[0]),)
        return control.branch(machine, wins, lambda: rival, lambda: best)

    return reduce(better, _keyed(machine, values, key))[-1]


FUNCTIONS |= {max: partial(_extremum, ">"), min: partial(_extremum, "<")}


@_replaces(sorted)
def _sorted(
    machine: Machine, values: Any, /, *, key: Any = None, reverse: bool = False
) -> list[Any]:
    entries = _keyed(machine, items(machine, values), key)
    if not varies(*(entry[0] for entry in entries)):
        return [entry[-1] for entry in sorted(entries, key=lambda entry: entry[0], reverse=reverse)]
    # Exchanging neighbours is stable, and its order of comparisons does not depend on the data.
    for sweep in range(len(entries)):
        for at in range(sweep % 2, len(entries) - 1, 2):
            pair = entries[at], entries[at + 1]
            lower, upper = pair[::-1] if reverse else pair
            swap = truth(machine, operators.binary(machine, "<", upper[0], lower[0]))
            entries[at : at + 2] = control.branch(machine, swap, _giving(pair[::-1]), _giving(pair))
    return [entry[-1] for entry in entries]


@_replaces(pow)
def _pow(machine: Machine, base: Any, exp: Any, mod: Any = None) -> Any:
    return operators.binary(machine, "**", base, exp) if mod is None else pow(base, exp, mod)


@_replaces(divmod)
def _divmod(machine: Machine, left: Any, right: Any, /) -> Any:
    if isinstance(left, Tensor) or isinstance(right, Tensor):
        return left // right, left % right
    return divmod(left, right)


def _count(machine: Machine, sequence: Any, value: Any, /) -> Any:
    machine.check(strict.list_count, sequence, value)
    return sum(operators.equals(machine, item, value) for item in sequence)


def _index(
    machine: Machine, sequence: Any, value: Any, start: int = 0, stop: int = sys.maxsize, /
) -> Any:
    def search(positions: range) -> Any:
        for step, at in enumerate(positions, 1):
            if (found := operators.equals(machine, sequence[at], value)) is not False:
                return control.branch(
                    machine, found, partial(int, at), partial(search, positions[step:])
                )
        raise ValueError(f"the value is not in the {type(sequence).__name__}")

    return search(range(len(sequence))[start:stop])


@_replaces(dataclasses.replace)
def _replace(machine: Machine, record: Any, /, **changes: Any) -> Any:
    kept = (
        field.name
        for field in dataclasses.fields(record)
        if field.init and field.name not in changes
    )
    return machine.call(
        type(record), **{name: attributes.read(machine, record, name) for name in kept}, **changes
    )


def _format_method(machine: Machine, template: str, /, *args: Any, **kwargs: Any) -> Any:
    machine.check(strict.string_format, args, kwargs)
    machine.expose([args, kwargs])
    if varies(args, kwargs):
        return strings.format_method(machine, template, *args, **kwargs)
    return template.format(*args, **kwargs)


def _join(machine: Machine, separator: str, texts: Any, /) -> Any:
    parts = items(machine, texts)
    separator.join(
        "" if is_run_time(part) and not isinstance(part, Tensor | Number) else part
        for part in parts
    )
    return strings.concatenate(machine, strings.separated(separator, parts))


def _get(machine: Machine, mapping: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    found = operators.contains(machine, mapping, key)
    return control.branch(
        machine, found, lambda: operators.getitem(machine, mapping, key), lambda: default
    )


METHODS |= {
    (list, "count"): _count,
    (tuple, "count"): _count,
    (list, "index"): _index,
    (tuple, "index"): _index,
    (str, "format"): _format_method,
    (str, "join"): _join,
    (dict, "get"): _get,
    (dict, "keys"): lambda _, mapping: View(mapping),
    (dict, "values"): lambda _, mapping: tuple(mapping.values()),
    (dict, "items"): lambda _, mapping: View(mapping.items()),
}
