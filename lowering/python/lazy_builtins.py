"""Evaluation rules for the built-in functions, and those of `itertools`, that make an iterator.

The rest of `itertools` is called directly, and a draw from it with effects cannot be repeated.
"""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msir.dialects.diagnostics import refusal
from msir.lowering.python import control, early_exit, generators, operators
from msir.lowering.python.iterators import Count, LazyIterator, items, iterator_of
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import (
    UNBOUND,
    IteratorVariable,
    LocalVariable,
    ReplayableIterator,
    known_length,
    varies,
)
from msir.runtime.number import Number
from msir.runtime.tensor import Tensor

Visit = Callable[[Any], Any]


class _Adapter(LazyIterator):
    """Computes each item by `step`. `length` says how many are known to be left."""

    def __init__(
        self,
        state: EvaluatorState,
        kind: type,
        step: Callable[[], Any],
        length: Callable[[], float],
    ) -> None:
        super().__init__(state, kind)
        self._step, self._count = step, length

    def remaining(self) -> float:
        return self._count()

    def _draw(self) -> Any:
        return self._step()


class _Filter(LazyIterator):
    """`filter`. A variable can decide what it keeps only while it pushes its items."""

    def __init__(self, state: EvaluatorState, function: Any, values: Any) -> None:
        super().__init__(state, filter)
        self._function, self._values = function, iterator_of(state, values)

    def remaining(self) -> float:
        return self._values.remaining()

    def _keeps(self, item: Any) -> Any:
        tested = item if self._function is None else self._state.call(self._function, item)
        return operators.truth(self._state, tested)

    def _draw(self) -> Any:
        for item in self._values:
            if isinstance(keeps := self._keeps(item), Number):
                error = TypeError("a variable decides whether filter() keeps this item")
                raise refusal(error, generators.PUSHING_CONSUMERS)
            if keeps:
                return item
        raise StopIteration

    def _offer(self, visit: Visit, item: Any) -> None:
        def accept() -> None:
            visit(item)

        control.branch(self._state, self._keeps(item), accept, lambda: None)

    def push_all(self, visit: Visit) -> bool:
        generators.for_each(self._state, self._values, partial(self._offer, visit))
        return True

    def push_until(self, stop: LocalVariable, visit: Visit) -> bool:
        early_exit.visit_until(self._state, self._values, stop, partial(self._offer, visit))
        return True


def _result(state: EvaluatorState, iterator: ReplayableIterator) -> Any:
    """Return the result of `map`, `filter`, `zip` or `enumerate`, which in STRICT is a tuple."""
    return tuple(items(state, iterator)) if state.mode.strict else iterator


def _zipped(state: EvaluatorState, iterables: Sequence[Any], strict: bool = False) -> _Adapter:
    sources = [iterator_of(state, values) for values in iterables]
    # `zip` keeps nothing between items, so a new one for each item is the same as one for all.
    return _Adapter(
        state,
        zip,
        lambda: next(zip(*sources, strict=strict)),
        lambda: min(map(known_length, sources), default=0),
    )


def _zip(state: EvaluatorState, *iterables: Any, strict: bool = False) -> Any:
    return _result(state, _zipped(state, iterables, strict))


def _map(state: EvaluatorState, function: Any, first: Any, /, *others: Any) -> Any:
    groups = _zipped(state, [first, *others])
    mapped = _Adapter(state, map, lambda: state.call(function, *next(groups)), groups.remaining)
    return _result(state, mapped)


def _filter(state: EvaluatorState, function: Any, values: Any, /) -> Any:
    return _result(state, _Filter(state, function, values))


def _enumerate(state: EvaluatorState, iterable: Any, start: Any = 0) -> Any:
    source = iterator_of(state, iterable)
    counter = Count(state, start if varies(start) else operator.index(start))

    def step() -> tuple[Any, Any]:
        item = next(source)
        return next(counter), item

    return _result(state, _Adapter(state, enumerate, step, source.remaining))


def _count(state: EvaluatorState, start: Any = 0, step: Any = 1) -> Any:
    itertools.count(*(0 if isinstance(part, Number | Tensor) else part for part in (start, step)))
    return Count(state, start, step)


def _repeat(state: EvaluatorState, object: Any, times: Any = UNBOUND) -> Any:
    endless = _Adapter(state, itertools.repeat, lambda: object, lambda: math.inf)
    if times is UNBOUND:
        return endless
    return _sliced(state, itertools.repeat, endless, slice(max(operator.index(times), 0)))


def _islice(state: EvaluatorState, values: Any, /, *bounds: Any) -> Any:
    itertools.islice((), *bounds)
    return _sliced(state, itertools.islice, iterator_of(state, values), slice(*bounds))


def _sliced(state: EvaluatorState, kind: type, source: ReplayableIterator, cut: slice) -> _Adapter:
    start, stride = operator.index(cut.start or 0), operator.index(cut.step or 1)
    stop = math.inf if cut.stop is None else operator.index(cut.stop)
    drawn = IteratorVariable("$drawn", 0)

    def step() -> Any:
        while (position := state.require_valid(drawn.value)) < max(start, stop):
            item = next(source)
            state.journal.write(drawn, position + 1)
            if position >= start and (position - start) % stride == 0:
                return item
        raise StopIteration

    def length() -> float:
        position = drawn.value if isinstance(drawn.value, int) else stop
        return min(source.remaining(), stop - position if position < stop else 0)

    return _Adapter(state, kind, step, length)


def _chain(state: EvaluatorState, *iterables: Any) -> Any:
    outer = iterator_of(state, iterables)
    inner = IteratorVariable("$inner", iterator_of(state, ()))

    def step() -> Any:
        while (item := next(state.require_valid(inner.value), UNBOUND)) is UNBOUND:
            state.journal.write(inner, iterator_of(state, next(outer)))
        return item

    def length() -> float:
        return known_length(inner.value) + sum(map(known_length, iterables[outer.position :]))

    return _Adapter(state, itertools.chain, step, length)


def _cycle(state: EvaluatorState, values: Any, /) -> Any:
    source, is_filled = iterator_of(state, values), known_length(values) > 0
    saved, position = IteratorVariable("$saved", ()), IteratorVariable("$position", 0)

    def step() -> Any:
        seen = state.require_valid(saved.value)
        if (item := next(source, UNBOUND)) is not UNBOUND:
            # Each item copies those before it.
            state.count_steps(len(seen) // 64)
            state.journal.write(saved, (*seen, item))
            return item
        if not seen:
            raise StopIteration
        at = state.require_valid(position.value)
        state.journal.write(position, (at + 1) % len(seen))
        return operators.getitem(state, seen, at)

    return _Adapter(state, itertools.cycle, step, lambda: math.inf if is_filled else 0)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    zip: _zip,
    map: _map,
    filter: _filter,
    enumerate: _enumerate,
    itertools.count: _count,
    itertools.repeat: _repeat,
    itertools.islice: _islice,
    itertools.chain: _chain,
    itertools.cycle: _cycle,
}
