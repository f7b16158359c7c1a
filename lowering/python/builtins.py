"""Evaluation rules for built-in functions and methods.

A built-in needs a rule if it must handle run-time values or the user's special methods. The others
are called directly. Each rule takes the evaluator state as its first argument.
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
from msir.dialects.symbolic import Dim, depends_on_data, maximum, minimum, resolved
from msir.lowering.python import (
    attributes,
    control,
    derived,
    generators,
    lazy_builtins,
    mathematics,
    operators,
    strict,
    strings,
)
from msir.lowering.python.iterators import (
    LazyIterator,
    UserIterator,
    check_length,
    iterator_of,
)
from msir.lowering.python.operators import items, truth
from msir.lowering.python.origins import user_method
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import (
    DEAD,
    UNBOUND,
    Choice,
    DictView,
    LocalVariable,
    ReplayableIterator,
    Span,
    Template,
    Unreachable,
    as_number,
    has_dims,
    is_run_time,
    python_type,
    varies,
)
from msir.runtime import number
from msir.runtime.functions import arithmetic
from msir.runtime.number import Number
from msir.runtime.tensor import Tensor, dispatch
from msir.runtime.tensor import control as checks
from msir.runtime.tensor.core import not_constant

Rule = TypeVar("Rule", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = mathematics.FUNCTIONS | lazy_builtins.FUNCTIONS
METHODS: dict[tuple[type, str], Callable[..., Any]] = {}


def _replaces(*functions: Any) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        FUNCTIONS.update(dict.fromkeys(functions, rule))
        return rule

    return register


@_replaces(print)
def _print(
    state: EvaluatorState,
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

    texts = [strings.text_of(state, value, "p") for value in values]
    control.case_split(
        state,
        [strings.concatenate(state, strings.separated(" " if sep is None else sep, texts))],
        emit,
    )


def _converter(kind: type) -> Callable[..., Any]:
    def convert(state: EvaluatorState, *args: Any, **kwargs: Any) -> Any:
        if len(args) != 1 or kwargs:
            return kind(*args, **kwargs)
        state.check(strict.conversion, kind.__name__, args[0])
        method = user_method(args[0], f"__{kind.__name__}__")
        if isinstance(args[0], Template):
            raise not_constant(f"{kind.__name__}() of a string")
        if kind is int and isinstance(args[0], derived.Derived):
            return derived.rounded(args[0], int)
        if kind is float and derived.is_symbolic(resolved(args[0])):
            state.may_need_constants(args[0])
            return derived.as_float(args[0])
        return state.call(method, args[0]) if method else number.convert(args[0], kind)

    return convert


FUNCTIONS |= {kind: _converter(kind) for kind in (int, float)}


@_replaces(bool, operator.truth)
def _bool(state: EvaluatorState, value: Any = False, /) -> Any:
    if state.mode.strict and isinstance(value, Tensor):
        return value.astype(t.BOOL)
    return truth(state, value)


@_replaces(str)
def _str(state: EvaluatorState, value: Any = "", /, *args: Any, **kwargs: Any) -> Any:
    state.check(strict.conversion, "str", value)
    if args or kwargs:
        return str(value, *args, **kwargs)
    return strings.text_of(
        state, value, "r" if state.mode.strict and isinstance(value, Tensor) else "s"
    )


@_replaces(repr)
def _repr(state: EvaluatorState, value: Any, /) -> Any:
    return strings.text_of(state, value, "r")


@_replaces(format)
def _format(state: EvaluatorState, value: Any, spec: str = "", /) -> Any:
    return strings.text_of(state, value, "", spec)


@_replaces(type)
def _type(state: EvaluatorState, value: Any, /) -> Any:
    return python_type(value)


@_replaces(isinstance)
def _isinstance(state: EvaluatorState, value: Any, kinds: Any, /) -> bool:
    state.captured.guard_registrations(python_type(value), kinds)
    kind = python_type(value)
    return isinstance(value, kinds) if kind is type(value) else issubclass(kind, kinds)


@_replaces(getattr)
def _getattr(state: EvaluatorState, owner: Any, name: str, default: Any = UNBOUND, /) -> Any:
    state.check(strict.builtin_getattr, owner)
    return _attribute_or(state, owner, name, default)


def _attribute_or(state: EvaluatorState, owner: Any, name: str, default: Any) -> Any:
    try:
        return attributes.read(state, owner, name)
    except AttributeError as error:
        if default is UNBOUND or is_refusal(error):
            raise
    return default


@_replaces(hasattr)
def _hasattr(state: EvaluatorState, owner: Any, name: str, /) -> bool:
    if python_type(owner) is not type(owner):
        return hasattr(python_type(owner), name)
    return _attribute_or(state, owner, name, state) is not state


FUNCTIONS[setattr] = attributes.write


@_replaces(vars)
def _vars(state: EvaluatorState, owner: Any, /) -> Any:
    if not hasattr(owner, "__dict__"):
        raise TypeError("vars() argument must have __dict__ attribute")
    return attributes.read(state, owner, "__dict__")


@_replaces(super)
def _super(state: EvaluatorState, *args: Any) -> Any:
    if args:
        return super(*args)
    frame = state.frames[-1]
    if "__class__" not in frame.variables or not frame.arguments:
        raise RuntimeError("super(): no arguments")
    return super(frame.variables["__class__"].cell_contents, next(iter(frame.arguments.values())))


def _special(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    def apply(state: EvaluatorState, value: Any, /, *args: Any, **kwargs: Any) -> Any:
        method = user_method(value, name)
        if method is None:
            return function(value, *args, **kwargs)
        return state.call(method, value, *args, **kwargs)

    return apply


FUNCTIONS |= {function: _special(function, f"__{function.__name__}__") for function in (abs, round)}


@_replaces(len)
def _len(state: EvaluatorState, value: Any, /) -> Any:
    if isinstance(value, Tensor) and value.ndim and not user_method(value, "__len__"):
        return value.shape[0]
    return span_length(value) if isinstance(value, Span) else _special(len, "__len__")(state, value)


def span_length(span: Span) -> Any:
    count = number.as_scalar((span.start - span.stop) // span.step)
    return number.from_tensor(arithmetic.maximum(-count, 0))


@_replaces(range)
def _range(state: EvaluatorState, *bounds: Any) -> Any:
    given = [number.from_tensor(bound) if isinstance(bound, Tensor) else bound for bound in bounds]
    state.may_need_constants(*given)
    numbers = [*map(as_number, given)]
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


def _collection(state: EvaluatorState, values: Any = (), /, *, kind: Any) -> Any:
    return kind(
        values.tolist()
        if isinstance(values, np.ndarray) and values.ndim == 1
        else items(state, values)
    )


FUNCTIONS |= {kind: partial(_collection, kind=kind) for kind in (tuple, list, set, frozenset)}


@_replaces(iter)
def _iter(state: EvaluatorState, source: Any, sentinel: Any = UNBOUND, /) -> Any:
    if sentinel is not UNBOUND:
        return ReplayableIterator(iter(partial(state.call, source), sentinel))
    iterator = iterator_of(state, source)
    return iterator.owner if isinstance(iterator, UserIterator) else iterator


@_replaces(next)
def _next(state: EvaluatorState, iterator: Any, /, *default: Any) -> Any:
    state.captured.refuse_iterator(iterator)
    if user_method(iterator, "__next__"):
        iterator = UserIterator(state, iterator)
    found, first = LocalVariable("$found", False), LocalVariable("$first", DEAD)

    def take(item: Any) -> None:
        state.journal.write(first, item)
        state.journal.write(found, True)

    # Only a draw gives StopIteration the generator's result.
    has_result = isinstance(iterator, generators.Generator) and iterator.may_return_value
    can_push = isinstance(iterator, LazyIterator) and (default or not has_result)
    if can_push and iterator.push_until(found, take):
        return control.branch(
            state,
            found.value,
            lambda: state.require_valid(first.value),
            lambda: next(iter(()), *default),
        )
    return next(iterator, *default)


@_replaces(sum)
def _sum(state: EvaluatorState, values: Any, /, start: Any = 0) -> Any:
    if isinstance(start, str):
        raise TypeError("sum() can't sum strings")
    check_length(values)
    if not isinstance(values, ReplayableIterator):
        return reduce(partial(operators.binary, state, "+"), items(state, values), start)
    total = LocalVariable("$total", start)

    def add(item: Any) -> None:
        so_far = state.require_valid(total.value)
        state.journal.write(total, operators.binary(state, "+", so_far, item))

    generators.for_each(state, values, add)
    return state.require_valid(total.value)


@_replaces(any)
def _any(state: EvaluatorState, values: Any, /) -> Any:
    return operators.some(state, values, lambda item: item)


@_replaces(all)
def _all(state: EvaluatorState, values: Any, /) -> Any:
    if isinstance(values, range):
        return 0 not in values
    return operators.every(state, values, lambda item: item)


@_replaces(operator.is_)
def _is(state: EvaluatorState, left: Any, right: Any, /) -> Any:
    return operators.binary(state, "is", left, right)


@_replaces(operator.is_not)
def _is_not(state: EvaluatorState, left: Any, right: Any, /) -> Any:
    return operators.binary(state, "is not", left, right)


def _constantly(value: Any) -> Callable[[], Any]:
    return lambda: value


def _keyed(state: EvaluatorState, values: Iterable[Any], key: Any) -> list[tuple[Any, ...]]:
    """Return a tuple for each item, with its sort key first and the item itself last."""
    return [(item,) if key is None else (state.call(key, item), item) for item in values]


def _share_a_dtype(*values: Any) -> bool:
    """Whether `values` are Tensors, or a Tensor and a number that its dtype can stand for."""
    tensors = [value for value in values if isinstance(value, Tensor)]
    if not tensors or any(isinstance(value, Choice) for value in values):
        return False
    return tensors[0].dtype.is_inexact or float not in map(python_type, values)


def _extremum(
    symbol: str, state: EvaluatorState, *args: Any, key: Any = None, default: Any = UNBOUND
) -> Any:
    def better(best: Any, candidate: Any) -> Any:
        if best is DEAD:
            raise Unreachable
        pair = best[0], candidate[0]
        if key is None and {*map(type, pair)} <= {Dim, int} and any(map(depends_on_data, pair)):
            return ((maximum if symbol == ">" else minimum)(*pair),)
        wins = truth(state, operators.binary(state, symbol, candidate[0], best[0]))
        if isinstance(wins, Number) and key is None and _share_a_dtype(best[0], candidate[0]):
            return (arithmetic.where(wins._tensor, candidate[0], best[0]),)
        return control.branch(state, wins, lambda: candidate, lambda: best)

    is_empty, leader = LocalVariable("$empty", True), LocalVariable("$best", DEAD)

    def visit(item: Any) -> None:
        (entry,) = _keyed(state, [item], key)
        chosen = control.branch(
            state,
            is_empty.value,
            lambda: entry,
            lambda: better(state.require_valid(leader.value), entry),
        )
        state.journal.write(leader, chosen)
        state.journal.write(is_empty, False)

    def nothing() -> Any:
        return (max if symbol == ">" else min)(()) if default is UNBOUND else default

    values = args[0] if len(args) == 1 else args
    check_length(values)
    generators.for_each(state, values, visit)
    return control.branch(
        state, is_empty.value, nothing, lambda: state.require_valid(leader.value)[-1]
    )


FUNCTIONS |= {max: partial(_extremum, ">"), min: partial(_extremum, "<")}


@_replaces(sorted)
def _sorted(
    state: EvaluatorState, values: Any, /, *, key: Any = None, reverse: bool = False
) -> list[Any]:
    entries = _keyed(state, items(state, values), key)
    if not varies(*(entry[0] for entry in entries)):
        return [entry[-1] for entry in sorted(entries, key=lambda entry: entry[0], reverse=reverse)]
    # Odd-even transposition sort is stable, and its comparisons do not depend on the data.
    for sweep in range(len(entries)):
        for at in range(sweep % 2, len(entries) - 1, 2):
            pair = entries[at], entries[at + 1]
            lower, upper = pair[::-1] if reverse else pair
            swap = truth(state, operators.binary(state, "<", upper[0], lower[0]))
            entries[at : at + 2] = control.branch(
                state, swap, _constantly(pair[::-1]), _constantly(pair)
            )
    return [entry[-1] for entry in entries]


@_replaces(pow)
def _pow(state: EvaluatorState, base: Any, exp: Any, mod: Any = None) -> Any:
    return operators.binary(state, "**", base, exp) if mod is None else pow(base, exp, mod)


@_replaces(divmod)
def _divmod(state: EvaluatorState, left: Any, right: Any, /) -> Any:
    if isinstance(left, Tensor) or isinstance(right, Tensor):
        return left // right, left % right
    if derived.applies(left, right):
        return tuple(operators.binary(state, symbol, left, right) for symbol in ("//", "%"))
    return divmod(left, right)


def _count(state: EvaluatorState, sequence: Any, value: Any, /) -> Any:
    state.check(strict.list_count, sequence, value)
    return sum(operators.equals(state, item, value) for item in sequence)


def _index(
    state: EvaluatorState, sequence: Any, value: Any, start: int = 0, stop: int = sys.maxsize, /
) -> Any:
    def search(positions: range) -> Any:
        for step, at in enumerate(positions, 1):
            if (found := operators.equals(state, sequence[at], value)) is not False:
                return control.branch(
                    state, found, partial(int, at), partial(search, positions[step:])
                )
        raise ValueError(f"the value is not in the {type(sequence).__name__}")

    return search(range(len(sequence))[start:stop])


@_replaces(dataclasses.replace)
def _replace(state: EvaluatorState, record: Any, /, **changes: Any) -> Any:
    unchanged = (
        field.name
        for field in dataclasses.fields(record)
        if field.init and field.name not in changes
    )
    return state.call(
        type(record),
        **{name: attributes.read(state, record, name) for name in unchanged},
        **changes,
    )


def _format_method(state: EvaluatorState, template: str, /, *args: Any, **kwargs: Any) -> Any:
    state.check(strict.string_format, args, kwargs)
    state.escape([args, kwargs])
    if varies(args, kwargs) or has_dims(args, kwargs):
        return strings.format_method(state, template, *args, **kwargs)
    return template.format(*args, **kwargs)


def _join(state: EvaluatorState, separator: str, texts: Any, /) -> Any:
    parts = items(state, texts)
    separator.join(
        "" if is_run_time(part) and not isinstance(part, Tensor | Number) else part
        for part in parts
    )
    return strings.concatenate(state, strings.separated(separator, parts))


def _get(state: EvaluatorState, mapping: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    found = operators.contains(state, mapping, key)
    return control.branch(
        state, found, lambda: operators.getitem(state, mapping, key), lambda: default
    )


METHODS |= {
    (list, "count"): _count,
    (tuple, "count"): _count,
    (list, "index"): _index,
    (tuple, "index"): _index,
    (str, "format"): _format_method,
    (str, "join"): _join,
    (dict, "get"): _get,
    (dict, "keys"): lambda _, mapping: DictView(mapping),
    (dict, "values"): lambda _, mapping: tuple(mapping.values()),
    (dict, "items"): lambda _, mapping: DictView(mapping.items()),
}
