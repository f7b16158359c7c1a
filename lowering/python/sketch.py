"""Joining values: what they have in common stays, and the rest becomes slots that `scf` fills.

A Sketch is a deep picture of one value, or the merger of several. `slots`, `match` and `build`
all walk it in the same order.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from types import SimpleNamespace
from typing import Any

from msir.dialects.dtypes import I64, DType, Spec
from msir.lowering.python.journal import Trial, refill
from msir.lowering.python.machine import Machine
from msir.lowering.python.values import (
    DEAD,
    UNBOUND,
    Choice,
    Conflict,
    Field,
    Template,
    describe,
    python_type,
    same,
)
from msir.runtime import number
from msir.runtime.functions import creation
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor, birth_of, contents, spec_of_tensor, wrap
from msir.runtime.tensor.storage import Contents

_SELECTOR = Spec((), I64)


class Mismatch(Exception):
    def __init__(self, first: Sketch, second: Sketch) -> None:
        specs = first.key, second.key
        both_tensors = first.kind is second.kind is Tensor
        self.error = ValueError if both_tensors and specs[0].dtype is specs[1].dtype else TypeError
        self.sides = describe(first.value), describe(second.value)
        if self.sides[0] == self.sides[1]:
            self.sides = self.sides[0], f"another {self.sides[1]}"


@dataclass(frozen=True, eq=False)
class Sketch:
    """Sketches merge if they agree in `kind` and `key`. If `kept`, `value` needs no rebuilding.

    A Tensor is a slot, with its Spec for a key. If the program can see it, its one part is its
    identity. What cannot be taken apart has no kind.
    """

    value: Any
    kept: bool
    kind: type | None = None
    key: Any = None
    parts: Sequence[Sketch] = ()
    contents: Any = None

    @property
    def is_mutable(self) -> bool:
        return self.kind is not None and not issubclass(
            self.kind, Tensor | tuple | int | float | Template | Choice
        )

    def equals(self, other: Sketch) -> bool:
        if self.kept or other.kept:
            both_conflict = isinstance(self.value, Conflict) and isinstance(other.value, Conflict)
            return self.kept and other.kept and (both_conflict or same(self.value, other.value))
        return _agree(self, other) and all(map(Sketch.equals, self.parts, other.parts))


NOTHING = Sketch(DEAD, kept=True)


def _agree(a: Sketch, b: Sketch) -> bool:
    return (
        a.kind is not None
        and a.kind is b.kind
        and len(a.parts) == len(b.parts)
        and same(a.key, b.key)
    )


@dataclass
class Sketcher:
    """Sees values as they were at the end of `trial`. What is older than it can be kept."""

    machine: Machine
    trial: Trial
    identifies: bool = True

    def state(self, place: Any) -> Any:
        change = self.trial.changes.get(id(place))
        return change.state if change else self.machine.journal.state(place)

    def of_place(self, place: Any) -> Sketch:
        state = self.state(place)
        # The state goes into an object of its own, which is no alias of the place.
        if isinstance(place, Tensor) and not isinstance(state, Conflict):
            return self._slot(wrap(self.machine.raw(place, state)))
        if isinstance(place, dict | list):
            return replace(
                self._container(dict(state) if isinstance(place, dict) else list(state), state),
                kept=False,
            )
        return self(state)

    def __call__(self, value: Any) -> Sketch:
        machine = self.machine
        if isinstance(value, Tensor):
            slot = self._slot(value)
            if isinstance(slot.contents, Conflict) and not slot.kept:
                return self(slot.contents)
            identity = Sketch(
                None, False, Tensor, _SELECTOR, contents=partial(machine.identity, value)
            )
            return replace(slot, parts=[identity] * self.identifies)
        if type(value) in (bool, int, float):
            return Sketch(
                value,
                True,
                type(value),
                parts=[Sketch(value, False, Tensor, Spec((), number.DTYPES[type(value)]))],
            )
        if isinstance(value, number.Number):
            return self._frozen(value, number.kind_of(value), None, [self._slot(value._tensor)])
        if isinstance(value, Template):
            return self._frozen(value, Template, value.text, list(map(self._slot, value.tensors)))
        if isinstance(value, Choice):
            return self._frozen(
                value, Choice, None, [self._slot(value.selector), *map(self, value.options)]
            )
        if isinstance(value, tuple) and not isinstance(value, Conflict):
            return self._frozen(value, type(value), None, list(map(self, value)))
        if type(value) in (list, dict):
            return self._container(machine.usable(value), self.state(value))
        if is_record(value) and not machine.is_outside(value):
            return self._container(machine.usable(value), self.state(vars(value)))
        return Sketch(value, True)

    def _slot(self, tensor: Tensor) -> Sketch:
        held = self.machine.raw(tensor, self.state(tensor))
        return Sketch(
            tensor,
            birth_of(tensor) < self.trial.start,
            Tensor,
            spec_of_tensor(tensor),
            contents=held,
        )

    def _frozen(self, value: Any, kind: type, key: Any, parts: Sequence[Sketch]) -> Sketch:
        return Sketch(value, all(part.kept for part in parts), kind, key, parts)

    def _container(self, value: Any, state: Any) -> Sketch:
        keys, items = (tuple(state), state.values()) if isinstance(state, dict) else (None, state)
        kept = self.machine.journal.born(value) < self.trial.start
        return Sketch(value, kept, type(value), keys, [self(item) for item in items])


def is_record(value: Any) -> bool:
    """Whether `value` is an instance whose whole state is its `__dict__`."""
    kind: Any = type(value)
    plain = (
        kind.__new__ in (object.__new__, SimpleNamespace.__new__)
        and hasattr(value, "__dict__")
        and not any(vars(base).get("__slots__") for base in kind.__mro__)
    )
    return (
        plain
        and not isinstance(value, Versioned)
        and not kind.__module__.startswith("msir.lowering")
    )


def merge(a: Sketch, b: Sketch) -> Sketch:
    if b.value is DEAD or isinstance(a.value, Conflict) or (a.kept and a.equals(b)):
        return a
    if a.value is DEAD or isinstance(b.value, Conflict):
        return b
    if a.kind is not Choice and _agree(a, b):
        parts = list(map(merge, a.parts, b.parts))
        for part in parts:
            if isinstance(part.value, Conflict):
                return part
        return replace(a, kept=False, parts=parts)
    options = list(_options(a))
    for option in _options(b):
        position = _position(options, option)
        if position is not None:
            options[position] = merge(options[position], option)
            continue
        rival = next((other for other in options if other.value is not UNBOUND), None)
        if (
            rival is not None
            and option.value is not UNBOUND
            and (_family(rival) is None or _family(rival) != _family(option))
        ):
            raise Mismatch(rival, option)
        options.append(option)
    selector = Sketch(None, False, Tensor, _SELECTOR)
    return Sketch(
        Choice(Tensor(0), [option.value for option in options]),
        False,
        Choice,
        None,
        [selector, *options],
    )


def _options(sketch: Sketch) -> Sequence[Sketch]:
    return sketch.parts[1:] if sketch.kind is Choice else [sketch]


def _position(options: Sequence[Sketch], option: Sketch) -> int | None:
    return next(
        (n for n, other in enumerate(options) if other.equals(option) or _agree(other, option)),
        None,
    )


def _family(sketch: Sketch) -> object:
    """Different values of one family can be chosen between at run time."""
    if callable(sketch.value):
        return "callable"
    kind = python_type(sketch.value)
    return kind if issubclass(kind, str | Enum | DType) else None


def slots(pattern: Sketch) -> Iterator[Sketch]:
    """The Tensors and the mutable containers that `build` makes."""
    if not pattern.kept:
        for part in pattern.parts:
            yield from slots(part)
        if pattern.kind is Tensor or pattern.is_mutable:
            yield pattern


def specs(pattern: Sketch) -> list[Spec]:
    return [slot.key for slot in slots(pattern) if slot.kind is Tensor]


def match(pattern: Sketch, sketch: Sketch) -> Iterator[tuple[Any, Contents | None]]:
    """For each slot of `pattern`: the object of `sketch` that fills it, and any contents."""
    if pattern.kept:
        return
    if sketch.value is DEAD:
        for slot in slots(pattern):
            if slot.kind is Tensor:
                yield None, contents(creation.full(slot.key.shape, 0, slot.key.dtype))
            else:
                yield None, None
    elif pattern.kind is Tensor:
        if isinstance(sketch.contents, Conflict):
            raise sketch.contents.error
        for identity in sketch.parts:
            yield None, contents(identity.contents())
        is_number = sketch.contents is None
        yield (
            sketch.value if sketch.parts else None,
            contents(number.as_scalar(sketch.value)) if is_number else sketch.contents,
        )
    elif pattern.kind is Choice:
        positions = [_position(pattern.parts[1:], option) for option in _options(sketch)]
        selector = Tensor(positions[0])
        if sketch.kind is Choice:
            selector = wrap(sketch.parts[0].contents)
            if positions != list(range(len(positions))):
                selector = Tensor(positions)[selector]
        if not pattern.parts[0].kept:
            yield None, contents(selector)
        present = dict(zip(positions, _options(sketch)))
        for position, option in enumerate(pattern.parts[1:]):
            yield from match(option, present.get(position, NOTHING))
    else:
        for part, own in zip(pattern.parts, sketch.parts):
            yield from match(part, own)
        if pattern.is_mutable:
            yield sketch.value, None


def build(machine: Machine, pattern: Sketch, supply: Iterator[Contents], made: list[Any]) -> Any:
    """A value of the pattern, from the contents of its Tensors. `made` gets each slot's object."""
    kind: Any = pattern.kind
    if pattern.kept:
        return pattern.value
    parts = [build(machine, part, supply, made) for part in pattern.parts]
    if kind in number.DTYPES:
        return number.Number(parts[0])
    if kind is Choice:
        return Choice(parts[0], parts[1:])
    if kind is Template:
        tensors = iter(parts)
        return Template(
            [
                part._replace(tensor=next(tensors)) if isinstance(part, Field) else part
                for part in pattern.value.parts
            ]
        )
    if issubclass(kind, tuple):
        return tuple.__new__(kind, parts)
    value: Any
    if kind is Tensor:
        value = wrap(next(supply))
        machine.identities.update(zip([birth_of(value)], parts))
    elif kind is list:
        value = parts
    else:
        value = kind.__new__(kind)
        refill(value if kind is dict else vars(value), dict(zip(pattern.key, parts)))
    made.append(value)
    return value
