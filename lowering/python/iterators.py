"""Lazy iterators whose whole state is in the journal, so that drawing an item can be rolled back."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import count, islice
from typing import Any

from msir.lowering.python.origins import user_method
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import (
    MAX_SEQUENCE_LENGTH,
    Choice,
    IteratorVariable,
    LocalVariable,
    ReplayableIterator,
    Span,
    describe,
    known_length,
    python_type,
    too_long,
)
from msir.runtime.number import Number
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.core import not_constant


class LazyIterator(ReplayableIterator):
    """Computes each item when it is drawn. It needs no buffer, since a draw can be repeated."""

    _steps_per_draw = 1

    def __init__(self, state: EvaluatorState, kind: type) -> None:
        super().__init__(())
        self.kind = kind
        self._state = state
        state.register(self)

    def __next__(self) -> Any:
        self._state.require_valid(self)
        self._state.count_steps(self._steps_per_draw)
        return self._draw()

    def push_all(self, visit: Callable[[Any], Any]) -> bool:
        """Call `visit` with each item, or return False if items must be drawn."""
        return False

    def push_until(self, stop: LocalVariable, visit: Callable[[Any], Any]) -> bool:
        """Call `visit` with each item until it sets `stop`, or return False if items must be drawn."""
        return False

    def _draw(self) -> Any:
        raise NotImplementedError


class _Indexed(LazyIterator):
    """Reads position 0, 1 and so on of a sequence, until that is an IndexError."""

    _steps_per_draw = 0
    """A sequence ends, and the user's `__getitem__` counts its own steps."""

    def __init__(self, state: EvaluatorState, sequence: Any) -> None:
        is_built_in = type(sequence) in (list, tuple, range)
        super().__init__(state, type(iter(sequence)) if is_built_in else Iterator)
        self._sequence = sequence
        self._has_ended = IteratorVariable("$ended", False)

    def remaining(self) -> float:
        return max(known_length(self._sequence) - self.position, 0)

    def _draw(self) -> Any:
        state, sequence = self._state, self._state.require_valid(self._sequence)
        if state.require_valid(self._has_ended.value):
            raise StopIteration
        method = user_method(sequence, "__getitem__")
        try:
            item = (
                state.call(method, sequence, self.position) if method else sequence[self.position]
            )
        except IndexError:
            # A list that grows later does not revive its iterator.
            state.journal.write(self._has_ended, True)
            raise StopIteration from None
        state.before_write(self)
        self.position += 1
        return item


class UserIterator(LazyIterator):
    """An object with a `__next__` of the user's. Its attributes are the iterator's state."""

    def __init__(self, state: EvaluatorState, owner: Any) -> None:
        super().__init__(state, type(owner))
        self.owner = owner

    def _draw(self) -> Any:
        return self._state.call(type(self.owner).__next__, self._state.require_valid(self.owner))


class Count(LazyIterator):
    """`itertools.count`. A variable loop can carry its next value."""

    def __init__(self, state: EvaluatorState, start: Any = 0, step: Any = 1) -> None:
        super().__init__(state, count)
        self._next, self._step = IteratorVariable("$count", start), step

    def remaining(self) -> float:
        return float("inf")

    def _draw(self) -> Any:
        item = self._state.require_valid(self._next.value)
        self._state.journal.write(self._next, item + self._step)
        return item


def iterator_of(state: EvaluatorState, value: Any) -> ReplayableIterator:
    """Return `iter(value)` as an iterator that can be rolled back."""
    value = _own_iterable(state, value)
    if isinstance(value, ReplayableIterator):
        return value
    if isinstance(value, Tensor):
        len(value)
    if type(value) in (list, tuple, range) or isinstance(value, Tensor):
        return _Indexed(state, value)
    iterator = ReplayableIterator(value)
    state.register(iterator)
    return iterator


def iterate(state: EvaluatorState, value: Any) -> Iterable[Any]:
    """Return an iterable over `value`, for a consumer that never rolls a draw back."""
    iterator: Iterable[Any] = iter(_own_iterable(state, value))
    return iterator


def _own_iterable(state: EvaluatorState, value: Any) -> Any:
    """Apply the user's iteration protocol, so that what is left calls none of it directly."""
    if isinstance(value, Choice | Span):
        raise not_constant(f"taking the items of a {describe(value)}")
    state.captured.refuse_iterator(state.require_valid(value))
    if method := user_method(value, "__iter__"):
        value = state.call(method, value)
    if user_method(value, "__next__"):
        return UserIterator(state, value)
    if user_method(value, "__getitem__") and not hasattr(type(value), "__iter__"):
        return _Indexed(state, value)
    if isinstance(value, Number):
        raise TypeError(f"'{python_type(value).__name__}' object is not iterable")
    return value


def check_length(value: Any) -> None:
    """Refuse to draw all the items of `value`, if there are known to be too many."""
    limit = value.longest if isinstance(value, ReplayableIterator) else MAX_SEQUENCE_LENGTH
    if known_length(value) > limit:
        raise too_long(limit)


def items(state: EvaluatorState, value: Any) -> list[Any]:
    check_length(value)
    # A lazy iterator calls the user's code through the evaluator, and monitoring it is slow.
    with state.monitor.off() if isinstance(value, LazyIterator) else nullcontext():
        found = list(islice(iterate(state, value), MAX_SEQUENCE_LENGTH + 1))
    if len(found) > MAX_SEQUENCE_LENGTH:
        raise too_long()
    state.register(found)
    return found
