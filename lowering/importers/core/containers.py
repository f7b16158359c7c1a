"""Sequences and optionals, as values while a graph is staged.

A sequence is a list of Tensors, or a `Stacked` if only a run can tell its length. An optional is
None, its value, or a `Maybe` if only a run can tell which.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.dialects.symbolic import depends_on_data, identical, maximum, upper_bound
from msir.lowering.importers.core.rules import constant, unsupported
from msir.runtime.functions import ragged
from msir.runtime.functions.creation import full
from msir.runtime.functions.dynamic import as_count
from msir.runtime.functions.shape import pad, stack
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply


class Stacked(NamedTuple):
    """The items along the first axis, padded where their extents differ.

    For each axis of an item, `lengths` has a vector of the real extents, or None if all are equal.
    """

    items: Tensor
    lengths: tuple[Tensor | None, ...]

    def at(self, position: Tensor) -> Tensor:
        item = apply(ge.GatherV2, self.items, position, 0)
        real = {
            axis: apply(ge.GatherV2, lengths, position, 0)
            for axis, lengths in enumerate(self.lengths)
            if lengths is not None
        }
        return ragged.unpadded(item, stack([*real.values()]), [*real]) if real else item

    def picked(self, positions: Tensor) -> "Stacked":
        items, *lengths = (
            None if x is None else apply(ge.GatherV2, x, positions, 0)
            for x in (self.items, *self.lengths)
        )
        assert items is not None
        return Stacked(items, tuple(lengths))


class Maybe(NamedTuple):
    is_present: Tensor
    value: Any


class ItemType(NamedTuple):
    """What the items of a sequence share. An extent is None where they may differ."""

    dtype: DType
    extents: tuple[int | None, ...]

    def joined(self, other: "ItemType") -> "ItemType":
        if self.dtype is not other.dtype or len(self.extents) != len(other.extents):
            raise unsupported(
                "a sequence whose items differ in rank or dtype, if data decide its length or "
                "which item is read,"
            )
        pairs = zip(self.extents, other.extents)
        return self._replace(extents=tuple(a if _is_same(a, b) else None for a, b in pairs))


def _is_same(a: int | None, b: int | None) -> bool:
    return a is b if a is None or b is None else identical(a, b)


def item_type(*sequences: list[Tensor] | Stacked) -> ItemType | None:
    """The type that covers all their items, if they have any."""

    def types(sequence: list[Tensor] | Stacked) -> Iterator[ItemType]:
        for stacked in [sequence] if isinstance(sequence, Stacked) else map(_alone, sequence):
            pairs = zip(stacked.items.shape[1:], stacked.lengths)
            extents = (n if own is None and not depends_on_data(n) else None for n, own in pairs)
            yield ItemType(stacked.items.dtype, tuple(extents))

    found = [each for sequence in sequences for each in types(sequence)]
    return reduce(ItemType.joined, found) if found else None


def _alone(item: Tensor) -> Stacked:
    return Stacked(item.expand_dims(0), (None,) * item.ndim)


def stacked(kind: ItemType, *sequences: list[Tensor] | Stacked) -> Stacked:
    """The items of all the `sequences`, one after another, under a type that covers them."""
    parts = [
        part
        for each in sequences
        for part in ([each] if isinstance(each, Stacked) else map(_alone, each))
    ]
    if not parts:
        shape = (0, *(0 if n is None else n for n in kind.extents))
        parts = [Stacked(full(shape, constant(0, kind.dtype)), (None,) * len(kind.extents))]
    bounds = [
        reduce(maximum, (upper_bound(part.items.shape[axis]) for part in parts)) if n is None else n
        for axis, n in enumerate(kind.extents, 1)
    ]

    def lengths(part: Stacked, axis: int) -> Tensor:
        own, shape = part.lengths[axis], part.items.shape
        return full(shape[:1], as_count(shape[1 + axis])) if own is None else own

    def padded(items: Tensor) -> Tensor:
        return pad(items, [(0, 0), *((0, n - own) for n, own in zip(bounds, items.shape[1:]))])

    return Stacked(
        _concatenated([padded(part.items) for part in parts]),
        tuple(
            _concatenated([lengths(part, axis) for part in parts]) if n is None else None
            for axis, n in enumerate(kind.extents)
        ),
    )


def joined(*sequences: list[Tensor] | Stacked) -> Stacked:
    """As `stacked`, under the type that their own items need."""
    if len(sequences) == 1 and isinstance(sequences[0], Stacked):
        return sequences[0]
    if (kind := item_type(*sequences)) is None:
        raise IndexError("the sequence is empty")
    return stacked(kind, *sequences)


def _concatenated(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else apply(ge.ConcatV2, parts, 0, N=len(parts))


class Layout(NamedTuple):
    """The Tensors that carry a value across a branch or round a loop, whichever path gave it.

    `kind` is an ItemType for a Stacked, the length for a list, "tensor", or None if the value is
    always absent. `example` is a value of some path, from which the absent ones take their types.
    """

    kind: Any
    is_optional: bool
    example: Any

    @classmethod
    def of(cls, value: Any) -> "Layout":
        match value:
            case Maybe():
                return cls.of(value.value)._replace(is_optional=True)
            case Stacked():
                return cls(item_type(value), False, value)
            case list():
                return cls(len(value), False, value)
        return cls(None if value is None else "tensor", value is None, value)

    def joined(self, other: "Layout") -> "Layout":
        is_optional = self.is_optional or other.is_optional
        if self.kind is None or other.kind is None:
            return (other if self.kind is None else self)._replace(is_optional=True)
        if isinstance(self.kind, str) != isinstance(other.kind, str):
            raise TypeError("a value is a tensor on one path and a sequence on another")
        if not isinstance(self.kind, ItemType) and self.kind == other.kind:
            return self._replace(is_optional=is_optional)
        kinds = [
            each.kind if isinstance(each.kind, ItemType) else item_type(each.example)
            for each in (self, other)
        ]
        return Layout(reduce(ItemType.joined, filter(None, kinds)), is_optional, [])

    def is_same(self, other: "Layout") -> bool:
        if isinstance(self.kind, ItemType) and isinstance(other.kind, ItemType):
            has_kind = all(map(_is_same, self.kind.extents, other.kind.extents))
        else:
            has_kind = self.kind == other.kind
        return has_kind and self.is_optional == other.is_optional

    def flattened(self, value: Any) -> list[Tensor]:
        if self.kind is None:
            return []
        is_present, value = (
            value if isinstance(value, Maybe) else (constant(value is not None), value)
        )
        if isinstance(self.kind, ItemType):
            items, lengths = stacked(self.kind, [] if value is None else value)
            parts = [items, *(x for x in lengths if x is not None)]
        else:
            held = self.example if value is None else value
            parts = [held] if isinstance(held, Tensor) else held
            parts = [*map(_blank_like, parts)] if value is None else parts
        return [is_present, *parts] if self.is_optional else parts

    def rebuilt(self, supply: Iterator[Tensor]) -> Any:
        if self.kind is None:
            return None
        if self.is_optional:
            return Maybe(next(supply), self._replace(is_optional=False).rebuilt(supply))
        if isinstance(self.kind, ItemType):
            items, extents = next(supply), self.kind.extents
            return Stacked(items, tuple([next(supply) if n is None else None for n in extents]))
        return next(supply) if self.kind == "tensor" else [next(supply) for _ in range(self.kind)]


def _blank_like(x: Tensor) -> Tensor:
    return full([0 if depends_on_data(n) else n for n in x.shape], constant(0, x.dtype))


def flattened(layouts: Sequence[Layout], values: Sequence[Any]) -> list[Tensor]:
    return [x for each, value in zip(layouts, values, strict=True) for x in each.flattened(value)]


def rebuilt(layouts: Sequence[Layout], tensors: Sequence[Tensor]) -> list[Any]:
    """The values that the first of `tensors` carry, and then the rest of `tensors`."""
    supply = iter(tensors)
    return [*[each.rebuilt(supply) for each in layouts], *supply]


def on_host(value: Any) -> Any:
    """A result of a run, with a list for each Stacked, and None or the value for each Maybe."""
    match value:
        case Maybe():
            return on_host(value.value) if value.is_present else None
        case Stacked():
            lengths = [None if x is None else x.tolist() for x in value.lengths]
            return [
                value.items[(at, *(slice(each and each[at]) for each in lengths))].copy()
                for at in range(value.items.shape[0])
            ]
    return value
