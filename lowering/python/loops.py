"""Evaluation of `while` and `for`.

A loop is unrolled while its condition is constant, and becomes an `scf.while` once the condition
varies. A long loop with a constant condition is rolled too, unless that needs a constant.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import spec_of
from msir.dialects.symbolic import Dim
from msir.lowering.python import control, derived
from msir.lowering.python.builtins import span_length
from msir.lowering.python.control import Condition
from msir.lowering.python.early_exit import Consumer
from msir.lowering.python.iterators import LazyIterator
from msir.lowering.python.jumps import ABANDONED, RETURNED
from msir.lowering.python.speculation import NeedsConstant
from msir.lowering.python.state import EvaluatorState, Frame
from msir.lowering.python.values import (
    DEAD,
    MAX_UNROLLED_ITERATIONS,
    LocalVariable,
    Span,
    known_length,
)
from msir.lowering.rewriting import operators
from msir.runtime.number import Number
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.core import not_constant

_ATTEMPTS_TO_ROLL = 2
"""The first iteration often changes the carried types, so try again after peeling it."""
_LONG_LOOP = 32
_LONG_CONSTANT_LOOP = 2048
"""A loop that only computes constants is unrolled for this many iterations before rolling."""


def mark_locals_dead(state: EvaluatorState, frame: Frame) -> None:
    """Mark the frame's uncaptured variables as dead, so that they need not be joined."""
    op = frame.closure.op
    captured = op.option("captured")
    for name in (*frame.arguments, *op.option("locals")):
        if name not in captured and not name.startswith("$"):
            state.journal.write(frame.variables[name], DEAD)


def unless(
    state: EvaluatorState, flags: Sequence[str], body: Callable[[], Any], skipped: Any = None
) -> Any:
    """Run `body` unless one of `flags` is set. Within each branch the flag is a constant."""
    if not flags:
        return body()
    frame = state.frames[-1]
    flag = frame.variables[flags[0]]

    def skip() -> Any:
        state.journal.write(flag, True)
        if flags[0] in (RETURNED, ABANDONED) and not frame.cleanups:
            mark_locals_dead(state, frame)
        return skipped

    def run() -> Any:
        state.journal.write(flag, False)
        return unless(state, flags[1:], body, skipped)

    return control.branch(state, flag.value, skip, run)


def _too_many_iterations() -> Exception:
    return refusal(
        RuntimeError(f"this loop would be unrolled more than {MAX_UNROLLED_ITERATIONS} times"),
        "use a Tensor, or let one decide when the loop ends",
    )


class _Loop:
    def __init__(
        self, state: EvaluatorState, until: Sequence[str], body: Callable[[], None]
    ) -> None:
        self.state, self.until, self.body = state, until, body
        self.flags = [state.frames[-1].variables[name] for name in until]
        self._attempts = _ATTEMPTS_TO_ROLL if state.mode.rolls_loops else 0
        self._iterations = 0
        self._last = state.block.last_op

    def test(self, condition: Callable[[], Condition]) -> Condition:
        stopped: Any = False
        for flag in self.flags:
            stopped = stopped | flag.value
        return control.branch(self.state, stopped, lambda: False, condition)  # type: ignore[no-any-return]

    @property
    def can_roll(self) -> bool:
        return self._attempts > 0

    def may_have_jumped(self) -> bool:
        return any(isinstance(flag.value, Number) for flag in self.flags)

    def iteration(self) -> None:
        """Evaluate one iteration, in which no jump flag is set at the start."""
        for flag in self.flags:
            self.state.journal.write(flag, False)
        self.body()

    def try_to_roll(self, is_long: bool, roll: Callable[[], None]) -> bool:
        """Count an iteration, and return whether the remaining ones were emitted as a loop."""
        state = self.state
        self._iterations += 1
        if self._iterations > MAX_UNROLLED_ITERATIONS:
            raise _too_many_iterations()
        is_worthwhile = (
            state.block.last_op is not self._last or self._iterations > _LONG_CONSTANT_LOOP
        )
        if not (self._attempts and is_long and is_worthwhile):
            return False
        self._attempts -= 1
        return self.rolls(roll)

    def rolls(self, roll: Callable[[], None]) -> bool:
        """Return whether `roll` succeeded. What a failure emitted is not the loop's work."""
        state = self.state
        has_emitted = state.block.last_op is not self._last
        try:
            with state.speculating():
                roll()
        except NeedsConstant:
            self._last = self._last if has_emitted else state.block.last_op
            return False
        state.has_rolled = True
        return True


def run_while(
    state: EvaluatorState,
    until: Sequence[str],
    condition: Callable[[], Condition],
    body: Callable[[], None],
    tests_a_tensor: Callable[[], bool],
    assigned: Callable[[], Iterable[str]],
) -> None:
    """Evaluate a `while`. A condition on Tensors is rolled at once, even if they are constant.

    So is one that needs a guard, since each count of iterations would be compiled on its own.
    The rolled loop compares extents at run time, so it serves every count. `assigned` gives the
    variables that the body binds.
    """
    loop, frame = _Loop(state, until, body), state.frames[-1]

    needs_guards = False

    def test() -> Condition:
        nonlocal needs_guards
        guards = len(state.symbols.decisions)
        result = loop.test(condition)
        needs_guards = len(state.symbols.decisions) > guards
        return result

    def test_without_guards(deferred: list[Any]) -> Condition:
        frame.deferred_comparisons = deferred
        try:
            return loop.test(condition)
        finally:
            frame.deferred_comparisons = None

    def iteration() -> Condition:
        loop.iteration()
        return test_without_guards([])

    def compares_extents() -> bool:
        """A dry run. The test must have no effects, as it is repeated if rolling fails."""
        deferred: list[Any] = []
        with suppress(NeedsConstant), state.speculating():
            arm, ops = control.rolled_back(state, partial(test_without_guards, deferred))
            prints = any(isinstance(op, ge.Print) for op in ops)
            return bool(deferred) and not (arm.raised or arm.transaction.changes or prints)
        return False

    def working_iteration() -> Condition:
        """A loop that only computes an extent, such as the next power of two, stays unrolled."""
        loop.iteration()
        if not any(spec_of(x.type).ndim for op in operators(state.block) for x in op.operands):
            raise not_constant("an extent")
        return test_without_guards([])

    def roll() -> None:
        variables = (frame.variables.get(name) for name in assigned())
        counters = [
            x for x in variables if isinstance(x, LocalVariable) and type(x.value) in (int, Dim)
        ]
        proceeds = test_without_guards([])
        control.repeat(state, proceeds, working_iteration, optional=True, counters=counters)

    attempts = _ATTEMPTS_TO_ROLL if state.symbols.facts.symbols else 0
    for iterations in count():
        if attempts and loop.can_roll and compares_extents():
            attempts -= 1
            if loop.rolls(roll):
                return
        if (proceeds := test()) is False:
            return
        if isinstance(proceeds, Number):
            return control.repeat(state, proceeds, iteration, is_while=not loop.may_have_jumped())
        if loop.try_to_roll(
            iterations > _LONG_LOOP or needs_guards or tests_a_tensor(),
            lambda: control.repeat(state, True, iteration, optional=True),
        ):
            return
        loop.iteration()


def run_for(
    state: EvaluatorState,
    until: Sequence[str],
    values: Any,
    bind: Callable[[Any], None],
    body: Callable[[], None],
    keeps_item: bool,
) -> None:
    """Evaluate a `for`. `keeps_item` says that the body never rebinds the loop variable."""
    loop = _Loop(state, until, body)
    if isinstance(values, Span):
        return _count(
            loop,
            0,
            span_length(values),
            lambda at: bind(values.start + at * values.step),
            optional=False,
        )
    length = int(known_length(values)) if isinstance(values, range | Tensor) else 0

    def item_at(position: Any) -> Any:
        if isinstance(values, Tensor):
            return values[position]
        if (values.start, values.step) == (0, 1):
            return position
        return values.start + position * values.step

    def roll(position: int) -> None:
        _count(loop, position, length, lambda at: bind(item_at(at)), optional=True)
        if keeps_item and not until:
            bind(values[-1])

    def iteration(item: Any) -> None:
        bind(item)
        body()

    def roll_iterator(iterator: Iterator[Any]) -> None:
        def step() -> Condition:
            bind(next(iterator))
            loop.iteration()
            return loop.test(lambda: True)

        # The iterator's state reaches a fixed point only if it never ends.
        control.repeat(state, loop.test(lambda: True), step, optional=True)

    def takes_over(iterator: Iterator[Any], position: int) -> bool:
        if isinstance(iterator, LazyIterator) and loop.may_have_jumped():
            return loop.try_to_roll(position > _LONG_LOOP, partial(roll_iterator, iterator))
        if loop.try_to_roll(length - position > _LONG_LOOP, partial(roll, position)):
            return True
        # Only a jump or a handled exception could end the loop before the limit.
        if not (until or state.handlers or (length and loop.can_roll)) and is_too_long:
            raise _too_many_iterations()
        return False

    is_too_long = known_length(values) > MAX_UNROLLED_ITERATIONS
    Consumer(state, loop.flags, partial(unless, state, until), iteration, takes_over).consume(
        values
    )


def _is_below(position: Any, stop: Any) -> Condition:
    """A symbolic count is tested at run time, so that few iterations need no graph of their own."""
    if type(stop) is Dim and type(position) is int:
        return derived.compared_at_run_time(operator.lt, position, stop)
    is_below: Condition = position < stop
    return is_below


def _count(loop: _Loop, start: int, stop: Any, bind: Callable[[Any], None], optional: bool) -> None:
    state, counter = loop.state, LocalVariable("$position", start)

    def iteration() -> Condition:
        bind(counter.value)
        loop.iteration()
        # The counter stays below `stop`, so it needs no check for overflow.
        following = (
            counter.value + 1
            if isinstance(counter.value, int)
            else Number(counter.value._tensor + 1)
        )
        state.journal.write(counter, following)
        return loop.test(lambda: _is_below(following, stop))

    proceeds = loop.test(lambda: _is_below(start, stop))
    if proceeds is not False:
        counters = [counter] * (type(stop) is Dim)
        control.repeat(state, proceeds, iteration, optional=optional, counters=counters)
