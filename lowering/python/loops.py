"""`while` and `for`: unrolled while their conditions are constant, and otherwise left as loops."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from msir.dialects.diagnostics import refusal
from msir.lowering.python import control, operators
from msir.lowering.python.builtins import span_length
from msir.lowering.python.control import Condition
from msir.lowering.python.jumps import RETURNED
from msir.lowering.python.machine import Frame, Machine
from msir.lowering.python.values import DEAD, Span, Variable
from msir.runtime.number import Number
from msir.runtime.tensor import Tensor

MOST_TRIPS = 200_000
"""How often a loop may be unrolled."""
_ATTEMPTS_TO_ROLL = 2
"""The first trip is often the odd one, which sets the types that the others keep."""
_LONG_LOOP = 32
_LONG_CONSTANT_LOOP = 2048
"""A loop that only computes constants is worth running at compile time for this long."""


def forget(machine: Machine, frame: Frame) -> None:
    op = frame.closure.op
    captured = op.option("captured")
    for name in (*frame.arguments, *op.option("locals")):
        if name not in captured and not name.startswith("$"):
            machine.journal.write(frame.variables[name], DEAD)


def unless(
    machine: Machine, flags: Sequence[str], body: Callable[[], Any], skipped: Any = None
) -> Any:
    """Run `body` unless a flag is set. Each branch knows the value of the flag."""
    if not flags:
        return body()
    frame = machine.frames[-1]
    flag = frame.variables[flags[0]]

    def skip() -> Any:
        machine.journal.write(flag, True)
        if flags[0] == RETURNED and not frame.cleanups:
            forget(machine, frame)
        return skipped

    def run() -> Any:
        machine.journal.write(flag, False)
        return unless(machine, flags[1:], body, skipped)

    return control.branch(machine, flag.value, skip, run)


class _Loop:
    def __init__(self, machine: Machine, until: Sequence[str], body: Callable[[], None]) -> None:
        self.machine, self.until, self.body = machine, until, body
        self.flags = [machine.frames[-1].variables[name] for name in until]
        self._attempts = _ATTEMPTS_TO_ROLL if machine.mode.rolls_loops else 0
        self._trips = 0
        self._last = machine.block.last_op

    def test(self, condition: Callable[[], Condition]) -> Condition:
        stopped: Any = False
        for flag in self.flags:
            stopped = stopped | flag.value
        return control.branch(self.machine, stopped, lambda: False, condition)  # type: ignore[no-any-return]

    def may_have_jumped(self) -> bool:
        return any(isinstance(flag.value, Number) for flag in self.flags)

    def trip(self) -> None:
        """One trip of a loop that has not been told to stop."""
        for flag in self.flags:
            self.machine.journal.write(flag, False)
        self.body()

    def rolled(self, is_long: bool, roll: Callable[[], None]) -> bool:
        """Count a trip. Try to make a loop of the rest, which fails if the body needs constants."""
        machine = self.machine
        self._trips += 1
        if self._trips > MOST_TRIPS:
            raise refusal(
                RuntimeError(f"this loop was unrolled {MOST_TRIPS} times, and has not ended"),
                "let a Tensor decide when it ends",
            )
        is_worthwhile = machine.block.last_op is not self._last or self._trips > _LONG_CONSTANT_LOOP
        if not (self._attempts and is_long and is_worthwhile):
            return False
        self._attempts -= 1
        try:
            with machine.speculating():
                roll()
        except Exception:
            return False
        machine.has_rolled = True
        return True


def run_while(
    machine: Machine,
    until: Sequence[str],
    condition: Callable[[], Condition],
    body: Callable[[], None],
    tests_a_tensor: Callable[[], bool],
) -> None:
    """A condition on Tensors asks for a loop in the graph, even while they are constant."""
    loop = _Loop(machine, until, body)

    def trip() -> Condition:
        loop.trip()
        return loop.test(condition)

    going, trips = loop.test(condition), 0
    while going is not False:
        if isinstance(going, Number):
            return control.repeat(machine, going, trip, is_while=not loop.may_have_jumped())
        if loop.rolled(
            trips > _LONG_LOOP or tests_a_tensor(),
            lambda: control.repeat(machine, True, trip, optional=True),
        ):
            return
        going, trips = trip(), trips + 1


def run_for(
    machine: Machine,
    until: Sequence[str],
    values: Any,
    bind: Callable[[Any], None],
    body: Callable[[], None],
    keeps_item: bool,
) -> None:
    """If the body `keeps_item`, the loop's name holds the last item afterwards."""
    loop = _Loop(machine, until, body)
    if isinstance(values, Span):
        return _count(
            loop,
            0,
            span_length(values),
            lambda at: bind(values.start + at * values.step),
            optional=False,
        )
    length = len(values) if isinstance(values, range | Tensor) else 0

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

    def trip(item: Any) -> None:
        bind(item)
        body()

    with closing(operators.iterate_until(machine, values, loop.may_have_jumped)) as items:
        for position, item in enumerate(items):
            if loop.rolled(length - position > _LONG_LOOP, partial(roll, position)):
                return
            unless(machine, until, partial(trip, item))
            if any(flag.value is True for flag in loop.flags):
                return


def _count(loop: _Loop, start: int, stop: Any, bind: Callable[[Any], None], optional: bool) -> None:
    machine, counter = loop.machine, Variable("$position", start)

    def trip() -> Condition:
        bind(counter.value)
        loop.trip()
        # The counter stays below `stop`, so it needs no check for overflow.
        following = (
            counter.value + 1
            if isinstance(counter.value, int)
            else Number(counter.value._tensor + 1)
        )
        machine.journal.write(counter, following)
        return loop.test(lambda: following < stop)

    going = loop.test(lambda: start < stop)
    if going is not False:
        control.repeat(machine, going, trip, optional=optional)
