"""Iteration that a run-time condition can stop: `for` with a jump, `any`, `all` and `in`.

The graph needs code for every item, although a run may not reach it. An item whose draw is pure is
drawn speculatively, which keeps the graph flat. Any other is drawn under the condition that the
iteration goes on, together with all that follows it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msir.dialects.diagnostics import is_refusal, refusal
from msir.lowering.python import iterators
from msir.lowering.python.control import advanced_by_a_variable, branch, repeat
from msir.lowering.python.speculation import NeedsConstant
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import (
    UNBOUND,
    Conflict,
    IteratorVariable,
    LocalVariable,
    ReplayableIterator,
    Unreachable,
    has_effects,
    known_length,
)
from msir.runtime.number import Number
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import new_block

_IMPURE = object()
_ATTEMPTS_TO_ROLL = 64
"""The first items may differ from the rest, as those of the first round of a `cycle` do."""


def visit_until(
    state: EvaluatorState, values: Any, stop: LocalVariable, visit: Callable[[Any], Any]
) -> None:
    """Call `visit` with the items of `values`, until it sets `stop`."""
    if isinstance(values, iterators.LazyIterator) and values.push_until(stop, visit):
        return

    def unless_stopped(body: Callable[[], Any]) -> None:
        def proceed() -> None:
            state.journal.write(stop, False)
            body()

        branch(state, stop.value, lambda: state.journal.write(stop, True), proceed)

    def rolls(iterator: Iterator[Any], position: int) -> bool:
        if not isinstance(stop.value, Number) or known_length(iterator) < math.inf:
            return False

        def iteration() -> Any:
            state.journal.write(stop, False)
            visit(next(iterator))
            return stop.value ^ True

        try:
            with state.speculating():
                repeat(state, stop.value ^ True, iteration, optional=True)
        except NeedsConstant as failure:
            if position < _ATTEMPTS_TO_ROLL:
                return False
            raise refusal(
                TypeError(
                    "a variable ends this search of an endless iterator, and its steps differ too much to be one loop"
                )
            ) from failure
        state.has_rolled = True
        return True

    Consumer(state, [stop], unless_stopped, visit, rolls).consume(values)


@dataclass
class Consumer:
    """Visits items until one of `flags` is set."""

    state: EvaluatorState
    flags: Sequence[LocalVariable]
    unless_stopped: Callable[[Callable[[], Any]], Any]
    """Runs its argument where no flag is set, with all the flags constant."""
    visit: Callable[[Any], Any]
    takes_over: Callable[[Iterator[Any], int], bool] = lambda iterator, position: False
    """Is asked before each draw, and says whether it has dealt with all the remaining items."""
    _position: int = 0
    _speculated: dict[int, Any] = field(default_factory=dict)

    def consume(self, values: Any) -> None:
        state = self.state
        is_plain = type(values) in (tuple, list, range) or isinstance(values, Tensor)
        if is_plain or not self.flags:
            self._proceed(iter(iterators.iterate(state, values)), is_pure=True)
            return
        self._proceed(iterators.iterator_of(state, values), is_pure=False)
        for place in self._speculated.values():
            if isinstance(place, IteratorVariable):
                state.journal.write(place, Conflict(advanced_by_a_variable()))
            else:
                state.invalidate(place, advanced_by_a_variable())

    def _proceed(self, iterator: Iterator[Any], is_pure: bool) -> None:
        while not any(flag.value is True for flag in self.flags):
            if self.takes_over(iterator, self._position):
                return
            if is_pure or not any(isinstance(flag.value, Number) for flag in self.flags):
                item = next(iterator, UNBOUND)
            elif (item := self._speculate(iterator)) is _IMPURE:
                self.unless_stopped(partial(self._proceed, iterator, is_pure))
                return
            if item is UNBOUND:
                return
            self._position += 1
            self.unless_stopped(partial(self.visit, item))

    def _speculate(self, iterator: Iterator[Any]) -> Any:
        """Draw an item. If that fails or has an effect, undo it and return `_IMPURE`."""
        state, block = self.state, new_block()
        try:
            with state.inside(block), state.journal.transaction() as transaction:
                item = next(iterator, UNBOUND)
        except (Exception, Unreachable) as error:
            if is_refusal(error):
                raise
            item = _IMPURE
        owner = iterator.owner if isinstance(iterator, iterators.UserIterator) else None
        changes = transaction.changes.values()
        only_advances = all(
            isinstance(place, ReplayableIterator | IteratorVariable)
            or place is getattr(owner, "__dict__", None)
            for place, _ in changes
        )
        if item is _IMPURE or not only_advances or has_effects(block.ops):
            block.drop_all_references()
            return _IMPURE
        state.block.add_ops([block.detach_op(op) for op in list(block.ops)])
        for place, snapshot in changes:
            state.journal.write(place, snapshot)
            self._speculated[id(place)] = place
        return item
