"""Branches and loops on conditions that are only known at run time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from xdsl.ir import Block, Operation

from msir.dialects import ge
from msir.dialects.diagnostics import is_refusal, refusal, where_raised
from msir.dialects.locations import called_from, locate, location_at
from msir.lowering.python import sketch as sk
from msir.lowering.python import strict
from msir.lowering.python.aliases import TRIP
from msir.lowering.python.journal import Trial
from msir.lowering.python.jumps import VALUE
from msir.lowering.python.machine import Machine
from msir.lowering.python.sketch import NOTHING, Mismatch, Sketch, Sketcher
from msir.lowering.python.values import DEAD, Choice, Conflict, Template, Unreachable, Variable
from msir.runtime import number
from msir.runtime.number import Number
from msir.runtime.tensor import Tensor, contents, dispatch, spec_of_tensor, storage_of
from msir.runtime.tensor.graph import new_block
from msir.runtime.tensor.storage import Contents

_DEEPEST_CONDITION = 200
_MOST_WIDENINGS = 12
"""A value whose sketch has changed this often in a loop will not settle."""

Condition = bool | Number
_Matches = dict[int, list[tuple[Any, Contents | None]]]


@dataclass
class Arm:
    """The evaluation of a branch or of a trip, taken back."""

    block: Block
    trial: Trial = field(default_factory=Trial)
    value: Any = DEAD
    raised: bool = False


@contextmanager
def conditional(machine: Machine, block: Block) -> Iterator[Arm]:
    """Evaluate into `block`. An exception becomes code that raises it."""
    if machine.conditions >= _DEEPEST_CONDITION:
        raise refusal(
            RuntimeError(f"variable conditions are nested more than {_DEEPEST_CONDITION} deep")
        )
    arm = Arm(block)
    machine.conditions += 1
    try:
        with machine.inside(block), machine.journal.trial() as arm.trial:
            try:
                yield arm
            except Unreachable:
                arm.raised = True
            except Exception as error:
                if is_refusal(error) or isinstance(error, RecursionError | MemoryError):
                    raise
                raise_at_run_time(machine, error)
                arm.raised = True
    finally:
        machine.conditions -= 1


def taken_back(machine: Machine, evaluate: Callable[[], Any]) -> tuple[Arm, list[Operation]]:
    """Find out what `evaluate` would do, and which ops it would add, and leave no trace of it."""
    handlers, machine.handlers = machine.handlers, []
    defined, block = len(machine.functions), new_block()
    try:
        with conditional(machine, block) as arm:
            arm.value = evaluate()
        return arm, [
            op for root in (*block.ops, *machine.functions[defined:]) for op in root.walk()
        ]
    finally:
        machine.handlers = handlers
        for function in machine.functions[defined:]:
            function.drop_all_references()
        del machine.functions[defined:]
        block.drop_all_references()


def raise_at_run_time(machine: Machine, error: Exception) -> None:
    where = where_raised(error)
    try:
        machine.may_raise(type(error))
    except TypeError as refused:
        raise locate(refused, where) from None
    message = (
        error.args[0]
        if len(error.args) == 1 and isinstance(error.args[0], Template)
        else Template([str(error)])
    )
    name = f"{type(error).__name__}#{len(machine.exceptions)}"
    machine.exceptions.append(error.with_traceback(None))
    dispatch.apply_all(ge.Assert, Tensor(False), message.tensors, error=name, format=message.text)
    assert machine.block.last_op is not None
    for depth, position in enumerate(reversed(where)):
        here = location_at(position)
        machine.block.last_op.location = (
            called_from(here, machine.block.last_op.location) if depth else here
        )


def _subject(place: Any) -> str:
    if not isinstance(place, Variable):
        return f"a {type(place).__name__} that is changed in place"
    if place.name == VALUE:
        return "the returned value"
    return "the result" if place.name.startswith("$") else f"'{place.name}'"


def _merged(machine: Machine, place: Any, a: Sketch, b: Sketch, complaint: str) -> Sketch:
    try:
        return sk.merge(a, b)
    except Mismatch as mismatch:
        error = mismatch.error(complaint.format(_subject(place), *mismatch.sides))
        return Sketch(
            Conflict(
                locate(
                    refusal(error, "give it one type, dtype and shape on every path"),
                    machine.location,
                )
            ),
            True,
        )


def _filled(pairs: Iterable[tuple[Any, Contents | None]]) -> list[Contents]:
    return [held for _, held in pairs if held is not None]


def _install(
    machine: Machine, places: Iterable[Any], patterns: Iterable[Sketch], supply: Iterable[Contents]
) -> list[Any]:
    """Give each place a value of its pattern, and list the objects of the slots."""
    made: list[Any] = []
    remaining = iter(supply)
    for place, pattern in zip(places, patterns):
        value = sk.build(machine, pattern, remaining, made)
        if isinstance(value, Conflict) and not isinstance(place, Variable | Tensor):
            machine.spoil(place, value.error)
        else:
            machine.journal.write(
                place,
                storage_of(value).contents
                if isinstance(place, Tensor) and isinstance(value, Tensor)
                else value,
            )
    machine.own(*made)
    return made


def _link(machine: Machine, made: Sequence[Any], *sides: Iterable[tuple[Any, Any]]) -> None:
    for sources in sides:
        for joined, (source, _) in zip(made, sources, strict=True):
            if source is not None:
                machine.aliases.link(joined, source)


def branch(
    machine: Machine, condition: Condition, then: Callable[[], Any], otherwise: Callable[[], Any]
) -> Any:
    """`then() if condition else otherwise()`"""
    if not isinstance(condition, Number):
        return then() if condition else otherwise()
    result = Variable("$result", None)
    arms = []
    for evaluate in (then, otherwise):
        with conditional(machine, new_block()) as arm:
            machine.journal.write(result, evaluate())
        arms.append(arm)
    places = list(
        {
            key: change.place
            for arm in arms
            if not arm.raised
            for key, change in arm.trial.changes.items()
        }.values()
    )
    sides = [
        [
            NOTHING if arm.raised else Sketcher(machine, arm.trial).of_place(place)
            for place in places
        ]
        for arm in arms
    ]
    complaint = "{} is {} in one branch of a variable `if`, and {} in the other"
    patterns = [_merged(machine, place, a, b, complaint) for place, a, b in zip(places, *sides)]
    sources = []
    for arm, side in zip(arms, sides):
        with machine.inside(arm.block):
            sources.append(
                [
                    pair
                    for pattern, sketch in zip(patterns, side)
                    for pair in sk.match(pattern, sketch)
                ]
            )
    flag = condition._tensor
    values = machine.if_(
        machine.operand(contents(flag)),
        *((arm.block, _filled(pairs)) for arm, pairs in zip(arms, sources)),
    )
    if all(arm.raised for arm in arms):
        raise Unreachable
    made = _install(machine, places, patterns, values)
    _link(machine, made, *sources)
    return machine.usable(result.value)


def distribute(machine: Machine, choice: Choice, function: Callable[[Any], Any]) -> Any:
    """`function` of whichever option is chosen."""

    def among(start: int, stop: int) -> Any:
        if stop - start == 1:
            return function(choice.options[start])
        middle = (start + stop) // 2
        return branch(
            machine,
            number.from_tensor(choice.selector < middle),
            lambda: among(start, middle),
            lambda: among(middle, stop),
        )

    return among(0, len(choice.options))


def resolving(machine: Machine, values: Sequence[Any], function: Callable[..., Any]) -> Any:
    """`function(*values)`, once no value is a Choice."""
    at = next((at for at, value in enumerate(values) if isinstance(value, Choice)), None)
    if at is None:
        return function(*values)
    return distribute(
        machine,
        values[at],
        lambda option: resolving(machine, [*values[:at], option, *values[at + 1 :]], function),
    )


def repeat(
    machine: Machine,
    going: Condition,
    trip: Callable[[], Condition],
    *,
    optional: bool = False,
    is_while: bool = False,
) -> None:
    """`while going: going = trip()`, as one `scf.while`.

    An `optional` loop could be unrolled instead, so it fails as soon as it would lose anything.
    """
    state = _LoopState(machine, optional, is_while)
    while True:
        first = state.matched(state.entry.of_place)
        block, depth = (
            new_block([spec for pattern in state.patterns.values() for spec in sk.specs(pattern)]),
            len(machine.epochs),
        )
        try:
            with conditional(machine, block) as arm:
                state.begin_trip(arm, first)
                arm.value = contents(number.as_scalar(trip()))
            if state.end_trip(arm):
                break
        except BaseException:
            block.drop_all_references()
            raise
        finally:
            del machine.epochs[depth:]
        block.drop_all_references()
    before, after = (
        [pair for pairs in side.values() for pair in pairs] for side in (first, state.last)
    )
    following = contents(Tensor(False)) if arm.raised else arm.value
    values = machine.while_(
        [contents(number.as_scalar(going)), *_filled(before)], block, [following, *_filled(after)]
    )
    _link(
        machine,
        _install(machine, state.places.values(), state.patterns.values(), values),
        before,
        after,
    )


class _LoopState:
    """The places that a loop writes, and the pattern of each, which widens until it settles."""

    def __init__(self, machine: Machine, optional: bool, is_while: bool) -> None:
        self._machine, self._optional, self._is_while = machine, optional, is_while
        self.entry = Sketcher(machine, Trial())
        self.places: dict[int, Any] = {}
        self.patterns: dict[int, Sketch] = {}
        self.last: _Matches = {}
        """What the latest trip ended with."""
        self._carried: dict[int, list[Any]] = {}
        self._widenings: Counter[int] = Counter()

    def matched(self, sketch: Callable[[Any], Sketch]) -> _Matches:
        return {
            key: list(sk.match(self.patterns[key], sketch(place)))
            for key, place in self.places.items()
        }

    def begin_trip(self, arm: Arm, first: _Matches) -> None:
        machine = self._machine
        made = _install(machine, self.places.values(), self.patterns.values(), arm.block.args)
        _link(machine, made, [pair for pairs in first.values() for pair in pairs])
        remaining = iter(made)
        self._carried = {key: [next(remaining) for _ in pairs] for key, pairs in first.items()}
        self._link_trips()
        epoch = number.as_scalar(machine.trips.value) + TRIP
        machine.journal.write(machine.trips, Number(epoch))
        machine.epochs.append((arm.trial.start, epoch))

    def _link_trips(self) -> None:
        """What a trip starts with may be what any trip ended with."""
        for key, carried in self._carried.items():
            for joined, (source, _) in product(carried, self.last.get(key, ())):
                if _form(source) == _form(joined):
                    self._machine.aliases.link(joined, source)

    def end_trip(self, arm: Arm) -> bool:
        """Widen the patterns to hold what the trip ended with, and tell whether they did already."""
        machine = self._machine
        if arm.raised and self._optional:
            raise refusal(TypeError("the loop cannot be rolled"))
        self.places |= {
            key: change.place for key, change in arm.trial.changes.items() if not arm.raised
        }
        ending = Sketcher(machine, arm.trial)
        finals = {
            key: NOTHING if arm.raised else ending.of_place(place)
            for key, place in self.places.items()
        }
        changed = [self._widen(place, finals[key]) for key, place in self.places.items()]
        with machine.inside(arm.block):
            self.last = self.matched(lambda place: finals[id(place)])
        self._link_trips()
        return not any(changed)

    def _widen(self, place: Any, final: Sketch) -> bool:
        machine, key = self._machine, id(place)
        known = self.patterns.get(key)
        if self._is_while and known is None:
            machine.check(strict.loop_update, place)
        complaint = "{} is {} before a trip of a variable `while` or `for`, and {} after it"
        merged = _merged(machine, place, known or self.entry.of_place(place), final, complaint)
        if known is not None and merged.equals(known):
            return False
        self._widenings[key] += 1
        if self._widenings[key] >= _MOST_WIDENINGS:
            error = refusal(
                TypeError(
                    f"{_subject(place)} takes a new form on every trip of a variable `while` or `for`"
                )
            )
            merged = Sketch(Conflict(locate(error, machine.location)), True)
        if self._optional and isinstance(merged.value, Conflict):
            raise merged.value.error
        self.patterns[key] = merged
        return True


def _form(value: Any) -> object:
    return spec_of_tensor(value) if isinstance(value, Tensor) else type(value)
