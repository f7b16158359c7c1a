"""Sequences and optionals. A rule returns a list of results, so a sequence is a list inside that."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.symbolic import ceil_div
from msir.lowering.ge_passes.run_time_shapes import sizes_of
from msir.lowering.importers.core.containers import Maybe, Stacked, joined
from msir.lowering.importers.core.rules import axis_of, constant
from msir.lowering.importers.onnx.rules import rule
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.creation import iota
from msir.runtime.functions.dynamic import as_count, coordinates, unbounded_extent
from msir.runtime.operators.axes import gather_along, other_axes, sliced
from msir.runtime.tensor import Tensor, is_constant
from msir.runtime.tensor.control import check
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.extents import bind

Items = list[Tensor] | Stacked


def _length(sequence: Items) -> int:
    return len(sequence) if isinstance(sequence, list) else sequence.items.shape[0]


def _place(position: Tensor, length: int, spare: int = 0) -> Tensor:
    """A position from the front. An insertion has a `spare` place at the end."""
    at, message = as_count(position), "the position {0} is out of range for a sequence of {1}"
    check((at >= -length) & (at < length + spare), IndexError, message, at, length)
    return where(at < 0, at + length, at)


@rule("SequenceEmpty")
def empty(dtype: int = 1) -> list[Items]:
    """A sequence takes its dtype from its first item."""
    return [[]]


@rule("SequenceConstruct")
def construct(*items: Tensor) -> list[Items]:
    return [list(items)]


@rule("SequenceLength", types=(0,))
def length(sequence: Items) -> Tensor:
    return as_count(_length(sequence))


@rule("SequenceAt", controls=(1,))
def item(sequence: Items, position: Tensor) -> Tensor:
    at = _place(position, _length(sequence))
    if isinstance(sequence, list) and is_constant(at):
        return sequence[int(at)]
    return joined(sequence).at(at)


@rule("SequenceInsert", controls=(2,))
def insert(sequence: Items, new: Tensor, position: Tensor | None = None) -> list[Items]:
    count = _length(sequence)
    if position is None:
        return [[*sequence, new] if isinstance(sequence, list) else joined(sequence, [new])]
    at = _place(position, count, spare=1)
    if isinstance(sequence, list) and is_constant(at):
        return [[*sequence[: int(at)], new, *sequence[int(at) :]]]
    places = iota(count + 1)
    sources = where(places == at, count, places - (places > at).astype(t.I64))
    return [joined(sequence, [new]).picked(sources)]


@rule("SequenceErase", controls=(1,))
def erase(sequence: Items, position: Tensor | None = None) -> list[Items]:
    count = _length(sequence)
    at = _place(constant(-1) if position is None else position, count)
    if isinstance(sequence, list) and is_constant(at):
        return [sequence[: int(at)] + sequence[int(at) + 1 :]]
    places = iota(bind(as_count(count) - 1, count))
    return [joined(sequence).picked(places + (places >= at).astype(t.I64))]


@rule("SplitToSequence", reads=(1,))
def split(x: Tensor, split: Tensor | None = None, axis: int = 0, keepdims: int = 1) -> list[Items]:
    axis = axis_of(axis, x.ndim)
    # ONNX ignores `keepdims` beside a split. PyTorch exports `unbind` with a split of 1, and relies
    # on ONNX Runtime, which does not.
    if split is not None and (split.ndim or not is_constant(split) or int(split) != 1):
        return [_pieces(x, axis, split.astype(t.I64)) if split.ndim else _chunks(x, axis, split)]
    if keepdims:
        return [_chunks(x, axis, constant(1))]
    slices = x.transpose((axis, *other_axes(x.ndim, axis)))
    if type(x.shape[axis]) is int:
        return [[slices[at] for at in range(x.shape[axis])]]
    return [Stacked(slices, (None,) * (x.ndim - 1))]


def _chunks(x: Tensor, axis: int, size: Tensor) -> Items:
    extent, size = x.shape[axis], as_count(size)
    check(size > 0, ValueError, "needs a positive split, got {0}", size)
    if is_constant(size) and type(extent) is int:
        return [sliced(x, axis, at, at + int(size)) for at in range(0, extent, int(size))]
    if is_constant(size) and int(size) == 1:
        slices = x.expand_dims(axis + 1)
        return Stacked(slices.transpose((axis, *other_axes(slices.ndim, axis))), (None,) * x.ndim)
    count = ceil_div(extent, int(size)) if is_constant(size) else bind(-(-extent // size), extent)
    lengths = (extent - iota(count) * size).minimum(size)
    return _gathered(x, axis, lengths, unbounded_extent(size))


def _pieces(x: Tensor, axis: int, lengths: Tensor) -> Items:
    extent, message = x.shape[axis], "cannot split {0} elements into {1}"
    check((lengths >= 0).all() & (lengths.sum() == extent), ValueError, message, extent, lengths)
    if type(lengths.size) is int:
        ends: Iterable[Any] = accumulate(sizes_of(lengths), initial=0)
        return [sliced(x, axis, start, stop) for start, stop in pairwise(ends)]
    return _gathered(x, axis, lengths, bind(shapes.pad(lengths, [(0, 1)]).max(), extent))


def _gathered(x: Tensor, axis: int, lengths: Tensor, longest: int) -> Stacked:
    """Consecutive pieces of these `lengths`, padded to the `longest`."""
    starts = apply(ge.Cumsum, lengths, 0, exclusive=True)
    places = (starts.expand_dims(1) + iota(longest)).minimum(as_count(x.shape[axis] - 1))
    pieces = apply(ge.GatherV2, x, places, axis)
    items = pieces.transpose((axis, *other_axes(pieces.ndim, axis)))
    return Stacked(items, tuple(lengths if at == axis else None for at in range(x.ndim)))


@rule("ConcatFromSequence")
def concatenate(sequence: Items, axis: int, new_axis: int = 0) -> Tensor:
    count = _length(sequence)
    check(as_count(count) > 0, ValueError, "needs a sequence that is not empty")
    if isinstance(sequence, list):
        return (shapes.stack if new_axis else shapes.concat)(sequence, axis)
    items, lengths = sequence
    if new_axis:
        axis = axis_of(axis, items.ndim)
        items, lengths = items.expand_dims(axis + 1), (*lengths[:axis], None, *lengths[axis:])
    axis = axis_of(axis, len(lengths))
    for other, own in enumerate(lengths):
        if own is not None and other != axis:
            message = f"needs items of one extent on axis {other}, got {{0}}"
            check(
                own == (first := apply(ge.GatherV2, own, constant(0), 0)), ValueError, message, own
            )
            items = gather_along(items, other + 1, iota(bind(first, items.shape[other + 1])))
    _, *shape = items.shape
    beside = items.transpose((*range(1, axis + 1), 0, *range(axis + 1, items.ndim)))
    whole = beside.reshape((*shape[:axis], count * shape[axis], *shape[axis + 1 :]))
    if (own := lengths[axis]) is None:
        return whole
    is_real = iota(shape[axis]) < own.expand_dims(1)
    return gather_along(whole, axis, *coordinates(is_real.reshape((is_real.size,))))


@rule("Optional")
def optional(value: Any = None, type: Any = None) -> list[Any]:
    """An absent value takes its type from the other paths."""
    return [value]


@rule("OptionalHasElement", types=(0,))
def has_element(value: Any = None) -> Tensor:
    return value.is_present if isinstance(value, Maybe) else constant(value is not None)


@rule("OptionalGetElement")
def element(value: Any = None) -> list[Any]:
    check(has_element(value), ValueError, "the optional is empty")
    return [value.value if isinstance(value, Maybe) else value]
