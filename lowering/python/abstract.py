"""Abstract values, and their join at the points where control flow merges.

An AbstractValue describes the structure of one value, or of the join of several. What the values
have in common stays concrete, and the rest becomes slots that the results of an `scf` op fill. A
joined abstract value is called a pattern. `slots`, `match` and `build` traverse a pattern in the
same order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, IntEnum
from functools import partial
from types import SimpleNamespace
from typing import Any

from msir.dialects.dtypes import I64, DType, Spec
from msir.dialects.symbolic import Dim, is_static
from msir.lowering.python.journal import Transaction, refill
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import (
    DEAD,
    UNBOUND,
    Choice,
    Conflict,
    Field,
    Span,
    Template,
    describe,
    is_numeric,
    python_type,
    same,
)
from msir.runtime import number
from msir.runtime.functions import creation, ragged
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor, birth_of, contents, spec_of_tensor, wrap
from msir.runtime.tensor.storage import Contents

_SELECTOR = Spec((), I64)


class JoinError(Exception):
    """Two abstract values have no join. `error` is the type of exception to show the user."""

    def __init__(self, first: AbstractValue, second: AbstractValue) -> None:
        specs = first.key, second.key
        both_tensors = first.kind is second.kind is Tensor
        self.error = ValueError if both_tensors and specs[0].dtype is specs[1].dtype else TypeError
        self.sides = describe(first.value), describe(second.value)
        if self.sides[0] == self.sides[1]:
            self.sides = self.sides[0], f"another {self.sides[1]}"


@dataclass(frozen=True, eq=False)
class AbstractValue:
    """A tree that describes a value. Two join structurally if `kind` and `key` agree.

    If `is_concrete`, then `value` itself is valid after the join and need not be rebuilt. A Tensor
    is a slot whose key is its Spec. If the program can refer to it, its only part is its run-time
    identity. An opaque value has no kind.
    """

    value: Any
    is_concrete: bool
    kind: type | None = None
    key: Any = None
    parts: Sequence[AbstractValue] = ()
    contents: Any = None
    ragged: tuple[int, ...] = ()
    """The axes of a Tensor whose extents differ between paths. Its key has their bounds."""

    @property
    def is_mutable(self) -> bool:
        return self.kind is not None and not issubclass(
            self.kind, Tensor | tuple | int | float | Template | Choice | Span
        )

    def equals(self, other: AbstractValue) -> bool:
        if self.is_concrete or other.is_concrete:
            both_conflict = isinstance(self.value, Conflict) and isinstance(other.value, Conflict)
            return (
                self.is_concrete
                and other.is_concrete
                and (both_conflict or same(self.value, other.value))
            )
        return _same_structure(self, other) and all(
            map(AbstractValue.equals, self.parts, other.parts)
        )


BOTTOM = AbstractValue(DEAD, is_concrete=True)


def _same_structure(a: AbstractValue, b: AbstractValue) -> bool:
    return (
        a.kind is not None
        and a.kind is b.kind
        and len(a.parts) == len(b.parts)
        and a.ragged == b.ragged
        and same(a.key, b.key)
    )


@dataclass
class Abstractor:
    """Abstracts values as they were at the end of `transaction`.

    Objects that predate the transaction can stay concrete.
    """

    state: EvaluatorState
    transaction: Transaction
    identifies: bool = True

    def snapshot(self, place: Any) -> Any:
        change = self.transaction.changes.get(id(place))
        return change.snapshot if change else self.state.journal.snapshot(place)

    def of_place(self, place: Any) -> AbstractValue:
        snapshot = self.snapshot(place)
        # The snapshot goes into a new object, so that it does not alias the place.
        if isinstance(place, Tensor) and not isinstance(snapshot, Conflict):
            return self._slot(wrap(self.state.contents_of(place, snapshot)))
        if isinstance(place, dict | list):
            return replace(
                self._container(
                    dict(snapshot) if isinstance(place, dict) else list(snapshot), snapshot
                ),
                is_concrete=False,
            )
        return self(snapshot)

    def __call__(self, value: Any) -> AbstractValue:
        state = self.state
        if isinstance(value, Tensor):
            slot = self._slot(value)
            if isinstance(slot.contents, Conflict) and not slot.is_concrete:
                return self(slot.contents)
            identity = AbstractValue(
                None, False, Tensor, _SELECTOR, contents=partial(state.identity, value)
            )
            return replace(slot, parts=[identity] * self.identifies)
        if type(value) in (bool, int, float, Dim):
            kind = python_type(value)
            slot = AbstractValue(value, False, Tensor, Spec((), number.DTYPES[kind]))
            return AbstractValue(
                value, type(value) is not Dim or state.is_in_scope(value), kind, parts=[slot]
            )
        if isinstance(value, number.Number):
            return self._immutable(value, number.kind_of(value), None, [self._slot(value._tensor)])
        if isinstance(value, Template):
            return self._immutable(
                value, Template, value.text, list(map(self._slot, value.tensors))
            )
        if isinstance(value, Span):
            bounds = value.start, value.stop, value.step
            return self._immutable(value, Span, None, list(map(self, bounds)))
        if isinstance(value, Choice):
            return self._immutable(
                value, Choice, None, [self._slot(value.selector), *map(self, value.options)]
            )
        if isinstance(value, tuple) and not isinstance(value, Conflict):
            return self._immutable(value, type(value), None, list(map(self, value)))
        if type(value) in (list, dict):
            return self._container(state.require_valid(value), self.snapshot(value))
        if is_record(value) and not state.is_captured(value):
            return self._container(state.require_valid(value), self.snapshot(vars(value)))
        return AbstractValue(value, True)

    def _slot(self, tensor: Tensor) -> AbstractValue:
        held = self.state.views.at_join(tensor, self.snapshot)
        spec, is_concrete = spec_of_tensor(tensor), birth_of(tensor) < self.transaction.start
        if is_static(spec.shape):
            return AbstractValue(tensor, is_concrete, Tensor, spec, contents=held)
        axes = tuple(at for at, n in enumerate(spec.shape) if not self.state.is_in_scope(n))
        return AbstractValue(
            tensor, is_concrete, Tensor, ragged.bounded(spec, axes), (), held, axes
        )

    def _immutable(
        self, value: Any, kind: type, key: Any, parts: Sequence[AbstractValue]
    ) -> AbstractValue:
        return AbstractValue(value, all(part.is_concrete for part in parts), kind, key, parts)

    def _container(self, value: Any, snapshot: Any) -> AbstractValue:
        keys, items = (
            (tuple(snapshot), snapshot.values()) if isinstance(snapshot, dict) else (None, snapshot)
        )
        is_concrete = self.state.journal.created_at(value) < self.transaction.start
        return AbstractValue(value, is_concrete, type(value), keys, [self(item) for item in items])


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


class Mixing(IntEnum):
    """Which numbers and Tensors of different types may join, as the options of a Choice."""

    NONE = 0
    NUMBERS = 1
    """A number with a Tensor, or with a number of another type."""
    TENSORS = 2
    """Also Tensors of different Specs. They arise when one of them was computed from a number."""


Bounding = Callable[[int, int, bool], int]
"""Gives a bound of two extents, and is told whether the first is a bound already."""


def _ragged_join(a: AbstractValue, b: AbstractValue, bounding: Bounding) -> AbstractValue:
    pairs = [*enumerate(zip(a.key.shape, b.key.shape))]
    axes = tuple(at for at, (m, n) in pairs if at in a.ragged + b.ragged or not same(m, n))
    shape = [bounding(m, n, at in a.ragged) if at in axes else m for at, (m, n) in pairs]
    return replace(a, is_concrete=False, key=a.key.reshaped(shape), ragged=axes)


def join(
    a: AbstractValue,
    b: AbstractValue,
    mixing: Mixing = Mixing.NONE,
    bounding: Bounding | None = None,
) -> AbstractValue:
    """Return the least abstract value that covers both, or raise JoinError.

    With `bounding`, Tensors may differ in their extents.
    """
    if b.value is DEAD or isinstance(a.value, Conflict) or (a.is_concrete and a.equals(b)):
        return a
    if a.value is DEAD or isinstance(b.value, Conflict):
        return b
    for side in (a, b):
        if isinstance(side.contents, Conflict):
            return AbstractValue(side.contents, True)
    are_alike = a.kind is b.kind is Tensor and (a.key.ndim, a.key.dtype) == (
        b.key.ndim,
        b.key.dtype,
    )
    if bounding and are_alike and mixing < Mixing.TENSORS and not _same_structure(a, b):
        a = _ragged_join(a, b, bounding)
        b = replace(b, key=a.key, ragged=a.ragged)
    if a.kind is not Choice and _same_structure(a, b):
        parts = [join(first, second, mixing, bounding) for first, second in zip(a.parts, b.parts)]
        for part in parts:
            if isinstance(part.value, Conflict):
                return part
        return replace(a, is_concrete=False, parts=parts)
    options = list(_options(a))
    if any(sum(is_numeric(part.value) for part in _options(side)) > 1 for side in (a, b)):
        mixing = Mixing.TENSORS
    for option in _options(b):
        position = _position(options, option)
        if position is not None:
            options[position] = join(options[position], option, mixing)
            if isinstance(options[position].value, Conflict):
                return options[position]
            continue
        candidate = next((other for other in options if other.value is not UNBOUND), None)
        if candidate and option.value is not UNBOUND and not _can_mix(candidate, option, mixing):
            raise JoinError(candidate, option)
        options.append(option)
    selector = AbstractValue(None, False, Tensor, _SELECTOR)
    return AbstractValue(
        Choice(Tensor(0), [option.value for option in options]),
        False,
        Choice,
        None,
        [selector, *options],
    )


def _options(abstracted: AbstractValue) -> Sequence[AbstractValue]:
    return abstracted.parts[1:] if abstracted.kind is Choice else [abstracted]


def _position(options: Sequence[AbstractValue], option: AbstractValue) -> int | None:
    return next(
        (
            n
            for n, other in enumerate(options)
            if other.equals(option) or _same_structure(other, option)
        ),
        None,
    )


def _can_mix(a: AbstractValue, b: AbstractValue, mixing: Mixing) -> bool:
    if is_numeric(a.value) and is_numeric(b.value):
        return mixing >= (Mixing.TENSORS if a.kind is b.kind else Mixing.NUMBERS)
    return _family(a) is not None and _family(a) == _family(b)


def _family(abstracted: AbstractValue) -> object:
    """Return the family of a value. Different values of one family join into a Choice."""
    if callable(abstracted.value):
        return "callable"
    kind = python_type(abstracted.value)
    return kind if issubclass(kind, str | Enum | DType | range) else None


def slots(pattern: AbstractValue) -> Iterator[AbstractValue]:
    """Yield the slots of `pattern`: the Tensors and mutable containers that `build` creates."""
    if not pattern.is_concrete:
        for part in pattern.parts:
            yield from slots(part)
        if pattern.ragged:
            yield AbstractValue(None, False, Tensor, Spec((len(pattern.ragged),), I64))
        if pattern.kind is Tensor or pattern.is_mutable:
            yield pattern


def specs(pattern: AbstractValue) -> list[Spec]:
    return [slot.key for slot in slots(pattern) if slot.kind is Tensor]


def match(
    pattern: AbstractValue, abstracted: AbstractValue
) -> Iterator[tuple[Any, Contents | None]]:
    """For each slot of `pattern`, yield the object of `abstracted` in it, and its contents."""
    if pattern.is_concrete:
        return
    if abstracted.value is DEAD:
        for slot in slots(pattern):
            if slot.kind is Tensor:
                yield None, contents(creation.full(slot.key.shape, 0, slot.key.dtype))
            else:
                yield None, None
    elif pattern.kind is Tensor:
        if isinstance(abstracted.contents, Conflict):
            raise abstracted.contents.error
        for identity in abstracted.parts:
            yield None, contents(identity.contents())
        held = abstracted.contents() if callable(abstracted.contents) else abstracted.contents
        if pattern.ragged:
            lengths, held = map(
                contents, ragged.padded(wrap(held), pattern.key.shape, pattern.ragged)
            )
            yield None, lengths
        yield (
            abstracted.value if abstracted.parts else None,
            contents(number.as_scalar(abstracted.value)) if held is None else held,
        )
    elif pattern.kind is Choice:
        positions = [_position(pattern.parts[1:], option) for option in _options(abstracted)]
        selector = Tensor(positions[0])
        if abstracted.kind is Choice:
            selector = wrap(abstracted.parts[0].contents)
            if positions != list(range(len(positions))):
                selector = Tensor(positions)[selector]
        if not pattern.parts[0].is_concrete:
            yield None, contents(selector)
        present = dict(zip(positions, _options(abstracted)))
        for position, option in enumerate(pattern.parts[1:]):
            yield from match(option, present.get(position, BOTTOM))
    else:
        for part, actual in zip(pattern.parts, abstracted.parts):
            yield from match(part, actual)
        if pattern.is_mutable:
            yield abstracted.value, None


def build(
    state: EvaluatorState, pattern: AbstractValue, supply: Iterator[Contents], made: list[Any]
) -> Any:
    """Build a value of `pattern` from the Tensor contents in `supply`.

    The object that is created for each slot is appended to `made`.
    """
    kind: Any = pattern.kind
    if pattern.is_concrete:
        return pattern.value
    parts = [build(state, part, supply, made) for part in pattern.parts]
    if kind in number.DTYPES:
        return number.Number(parts[0])
    if kind is Choice:
        return Choice(parts[0], parts[1:])
    if kind is Span:
        return Span(*parts)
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
        if pattern.ragged:
            made.append(lengths := value)
            value = ragged.unpadded(wrap(next(supply)), lengths, pattern.ragged)
        state.identities.update(zip([birth_of(value)], parts))
    elif kind is list:
        value = parts
    else:
        value = kind.__new__(kind)
        refill(value if kind is dict else vars(value), dict(zip(pattern.key, parts)))
    made.append(value)
    return value
