"""Branches and loops on conditions that are only known at run time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from xdsl.ir import Block

from msir.dialects import ge
from msir.dialects.diagnostics import (
    called_from,
    is_refusal,
    locate,
    location_at,
    refusal,
    where_raised,
)
from msir.lowering.frontend import sketch as sk
from msir.lowering.frontend import strict
from msir.lowering.frontend.aliases import Conditions
from msir.lowering.frontend.journal import Trial
from msir.lowering.frontend.jumps import VALUE
from msir.lowering.frontend.machine import Machine
from msir.lowering.frontend.sketch import NOTHING, Mismatch, Sketch, Sketcher
from msir.lowering.frontend.values import DEAD, Choice, Conflict, Template, Unreachable, Variable
from msir.runtime import dispatch, number
from msir.runtime.graph import Contents, new_block
from msir.runtime.number import Number
from msir.runtime.tensor import Tensor, contents

_MOST_WIDENINGS = 12
"""A value whose sketch has changed this often in a loop will not settle."""

Condition = bool | Number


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
    arm = Arm(block)
    frame = machine.frames[-1]
    op = frame.op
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
        frame.op = op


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
    return (
        "the returned value"
        if place.name == VALUE
        else "the result"
        if place.name.startswith("$")
        else f"'{place.name}'"
    )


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
        value = sk.build(pattern, remaining, made)
        if isinstance(value, Conflict) and not isinstance(place, Variable | Tensor):
            machine.spoil(place, value.error)
        else:
            machine.journal.write(
                place,
                value._data if isinstance(place, Tensor) and isinstance(value, Tensor) else value,
            )
    machine.own(*made)
    return made


def _link(
    machine: Machine,
    made: Sequence[Any],
    sources: Sequence[tuple[Any, Any]],
    conditions: Conditions,
) -> None:
    for joined, (source, _) in zip(made, sources, strict=True):
        if source is not None:
            machine.aliases.link(joined, source, conditions)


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
    for pairs, taken in zip(sources, (True, False)):
        _link(machine, made, pairs, ((flag, taken),))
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
    entry = Sketcher(machine, Trial())
    places: dict[int, Any] = {}
    patterns: dict[int, Sketch] = {}
    widenings: dict[int, int] = {}
    earlier: dict[int, list[tuple[Any, Any]]] = {}
    complaint = "{} is {} before a trip of a variable `while` or `for`, and {} after it"
    while True:
        initial = {
            key: list(sk.match(patterns[key], entry.of_place(place)))
            for key, place in places.items()
        }
        with conditional(
            machine,
            new_block([spec for pattern in patterns.values() for spec in sk.specs(pattern)]),
        ) as arm:
            carried = _install(machine, places.values(), patterns.values(), arm.block.args)
            _link(machine, carried, [pair for pairs in initial.values() for pair in pairs], None)
            _link_loosely(machine, carried, initial, earlier)
            arm.value = contents(number.as_scalar(trip()))
        if arm.raised and optional:
            arm.block.drop_all_references()
            raise refusal(TypeError("the loop cannot be rolled"))
        settled, ending = True, Sketcher(machine, arm.trial)
        places |= {key: change.place for key, change in arm.trial.changes.items() if not arm.raised}
        finals = {
            key: NOTHING if arm.raised else ending.of_place(place) for key, place in places.items()
        }
        for key, place in places.items():
            before = patterns.get(key) or entry.of_place(place)
            if is_while and key not in patterns:
                machine.check(strict.loop_update, place)
            after = _merged(machine, place, before, finals[key], complaint)
            if key not in patterns or not after.equals(before):
                settled, widenings[key] = False, widenings.get(key, 0) + 1
                patterns[key] = (
                    after if widenings[key] < _MOST_WIDENINGS else _unsettled(machine, place)
                )
            if optional and isinstance(patterns[key].value, Conflict):
                arm.block.drop_all_references()
                raise patterns[key].value.error
        with machine.inside(arm.block):
            earlier = {key: list(sk.match(patterns[key], finals[key])) for key in places}
        if arm.block.args:
            _link_loosely(machine, carried, initial, earlier)
        if settled:
            break
        arm.block.drop_all_references()
    first, last = (
        [pair for pairs in side.values() for pair in pairs] for side in (initial, earlier)
    )
    flag = number.as_scalar(going)
    following = contents(Tensor(False)) if arm.raised else arm.value
    values = machine.while_(
        [contents(flag), *_filled(first)], arm.block, [following, *_filled(last)]
    )
    made = _install(machine, places.values(), patterns.values(), values)
    if going is not True:
        _link(machine, made, first, ((flag, False),))
    _link(machine, made, last, ((flag, True),))


def _link_loosely(
    machine: Machine,
    carried: Sequence[Any],
    initial: dict[int, list[tuple[Any, Any]]],
    finals: dict[int, list[tuple[Any, Any]]],
) -> None:
    """What a trip starts with may be what any trip ended with."""
    objects = iter(carried)
    for key, pairs in initial.items():
        for joined in [next(objects) for _ in pairs]:
            for source, _ in finals.get(key, ()):
                if _form(source) == _form(joined):
                    machine.aliases.link(joined, source, None)


def _form(value: Any) -> object:
    return value._spec if isinstance(value, Tensor) else type(value)


def _unsettled(machine: Machine, place: Any) -> Sketch:
    error = refusal(
        TypeError(
            f"{_subject(place)} takes a new form on every trip of a variable `while` or `for`"
        )
    )
    return Sketch(Conflict(locate(error, machine.location)), True)
