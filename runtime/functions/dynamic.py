"""Extents that depend on data: finding them, and checking at run time what cannot be proved of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.selection import Run, Selection
from msir.dialects.ge.shapes import with_extent
from msir.dialects.symbolic import (
    Unproved,
    as_extent,
    ceil_div,
    identical,
    known_at_most,
    maximum,
    require_equal,
    same_shape,
)
from msir.runtime import number
from msir.runtime.binding import implementations
from msir.runtime.functions import arithmetic
from msir.runtime.functions.scattering import scattered
from msir.runtime.tensor import Tensor, control, dispatch, extents, steps
from msir.runtime.tensor.core import contents, is_constant, wrap
from msir.runtime.tensor.graph import current_graph


def _iota(count: int) -> Tensor:
    return dispatch.apply(ge.Iota, count=count)


def is_run_time(value: Any) -> bool:
    """Whether an integer is known only from data."""
    tensor = value._tensor if isinstance(value, number.Number) else value
    return isinstance(tensor, Tensor) and extents.known_elements(tensor) is None


def as_count(value: Any) -> Tensor:
    """An int, a Number or an integer Tensor of one element, as an Int64 scalar."""
    tensor = value._tensor if isinstance(value, number.Number) else value
    if not isinstance(tensor, Tensor):
        return extents.tensor_of(as_extent(value))
    if tensor.dtype.is_inexact or not identical(tensor.size, 1):
        raise TypeError(f"needs one integer, got a {tensor.dtype} Tensor of shape {tensor.shape}")
    return tensor.reshape(()).astype(t.I64)


def known_integer(value: Any) -> int:
    """`operator.index`, which leaves symbolic what follows from the extents of the arguments."""
    if isinstance(value, Tensor | number.Number) and not is_run_time(value):
        return extents.bind(as_count(value), None)
    return as_extent(value)


def _note_numbers(*values: Any) -> None:
    graph = current_graph()
    if graph is not None and any(isinstance(value, number.Number) for value in values):
        graph.before_number_becomes_extent()


def unbounded_extent(value: Any) -> int:
    if not is_run_time(value):
        return known_integer(value)
    _note_numbers(value)

    def bound() -> int:
        count = as_count(value)
        control.check(count >= 0, ValueError, "needs an extent of 0 or more, got {0}", count)
        return extents.bind(count, None)

    return extents.remembered(("extent", _identity_of(value)), bound)


def bounded_extent(value: Any, most: int, what: str) -> int:
    """As `unbounded_extent`. If `value` comes from data, it is checked against `most`."""
    if not is_run_time(value):
        return known_integer(value)
    _note_numbers(value)

    def bound() -> int:
        count, message = as_count(value), f"{what} must be from 0 to {{0}}, got {{1}}"
        control.check((count >= 0) & (count <= most), ValueError, message, most, count)
        return extents.bind(count, most)

    return extents.remembered(("extent", *map(_identity_of, (value, most))), bound)


def coordinates(mask: Tensor) -> list[Tensor]:
    """For each axis of a Bool Tensor, the positions of its true elements, in row-major order."""
    if is_constant(mask):
        return [wrap(positions) for positions in np.nonzero(np.atleast_1d(mask._array()))]
    flat, found = (
        wrap(extents.remembered(("true", contents(mask)), lambda: _true_positions(mask))),
        [],
    )
    for extent in mask.shape[:0:-1]:
        found.append(flat % extent)
        flat = flat // extent
    return [flat, *reversed(found)]


def _true_positions(mask: Tensor) -> Any:
    """Stream compaction. The false elements all go to a spare last place."""
    flags = mask.reshape(mask.size)
    count = extents.bind(flags.astype(t.I64).sum(), mask.size)
    # The passes below are bound by memory, so they count in the narrowest type that fits.
    dtype = t.I32 if known_at_most(mask.size, t.I32.limits[1]) else t.I64
    spare = extents.tensor_of(count).astype(dtype)
    places = arithmetic.where(flags, dispatch.apply(ge.Cumsum, flags.astype(dtype), 0) - 1, spare)
    blank = extents.tensor_of(0).astype(dtype).broadcast_to((count + 1,))
    positions = _iota(mask.size).astype(dtype)
    filled = dispatch.apply(ge.TensorScatterUpdate, blank, places.expand_dims(1), positions)
    return contents(filled[:count].astype(t.I64))


@dataclass(frozen=True, eq=False)
class Items(steps.Step):
    """The items at a vector of distinct `positions` along one axis, which are `step` apart."""

    axis: int
    positions: Tensor
    step: int = 1

    @property
    def operands(self) -> Sequence[Tensor]:
        return (self.positions,)

    def _to_front(self, x: Tensor) -> Shape:
        return self.axis, *range(self.axis), *range(self.axis + 1, x.ndim)

    def read(self, whole: Tensor) -> Tensor:
        order, rows = self._to_front(whole), self.positions.expand_dims(1)
        picked = dispatch.apply(ge.GatherNd, steps.Permute(order).read(whole), rows)
        return steps.Permute(steps.inverse(order)).read(picked)

    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        order, rows = self._to_front(whole), self.positions.expand_dims(1)
        return scattered(whole, order, rows, steps.Permute(order).read(part))

    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape] | None:
        shape = with_extent(whole.shape, self.axis, self.positions.size)
        spaced = with_extent(strides, self.axis, strides[self.axis] * self.step)
        return (shape, spaced) if self.step > 0 else None


def slice_step(part: slice, shape: Shape, axis: int) -> tuple[steps.Step, Shape]:
    """A slice along one axis, of which a bound is only known at run time, and its shape."""
    _note_numbers(part.start, part.stop)
    extent, step = shape[axis], range(0)[:: part.step].step
    least, greatest = (0, extent) if step > 0 else (-1, extent - 1)

    def position(bound: Any, default: int) -> Tensor:
        if bound is None:
            return as_count(default)
        given = as_count(bound)
        from_front = arithmetic.where(given < 0, given + extent, given)
        return arithmetic.minimum(arithmetic.maximum(from_front, least), greatest)

    def resolved() -> tuple[Any, int]:
        start = position(part.start, least if step > 0 else greatest)
        stop = position(part.stop, greatest if step > 0 else least)
        count = arithmetic.maximum(-((start - stop) // step), 0)
        return contents(start), extents.bind(count, ceil_div(extent, abs(step)))

    key = "slice", step, *map(_identity_of, (part.start, part.stop, extent))
    start, length = extents.remembered(key, resolved)
    sliced = with_extent(shape, axis, length)
    if step == 1 and (part.start is None or (type(part.start) is int and not part.start)):
        return steps.Select(Selection(tuple(Run(0, n) for n in sliced), sliced)), sliced
    return Items(axis, wrap(start) + _iota(length) * step, step), sliced


def _identity_of(bound: Any) -> Any:
    """What tells a bound from every other, without a guard."""
    if bound is None:
        return None
    held = contents(getattr(bound, "_tensor", bound) if is_run_time(bound) else as_count(bound))
    return held.item() if isinstance(held, np.ndarray) else held


def fitted(x: Tensor, shape: Shape, error: type[Exception], what: str) -> Tensor | None:
    """`x` under `shape`, or None if that cannot be its own. Data may leave it to a check."""
    if x.ndim != len(shape):
        return None
    for axis, wanted in enumerate(shape):
        try:
            if not require_equal(x.shape[axis], wanted):
                return None
        except Unproved:
            _check_equal(x.shape[axis], wanted, error, what)
            x = Items(axis, _iota(wanted)).read(x)
    return x


def _check_equal(a: int, b: int, error: type[Exception], what: str) -> None:
    control.check(as_count(a) == b, error, f"{what} needs equal extents, got {{0}} and {{1}}", a, b)


def _checked_least(extent: int, least: int, what: str) -> int:
    """A symbol for `extent` of which the bound is proved. One serves all that need that bound."""

    def bound() -> int:
        count, message = as_count(extent), f"{what} needs an extent of {least} or more, got {{0}}"
        control.check(count >= least, ValueError, message, count)
        return extents.bind(count, extent, least=least, is_new=True)

    return extents.remembered(("least", _identity_of(extent), least), bound)


def at_least(x: Tensor, axis: int, least: int, what: str) -> Tensor:
    """`x`, with an extent from data that is proved to be `least` or more, after a check."""
    if known_at_most(least, x.shape[axis]):
        return x
    return Items(axis, _iota(_checked_least(x.shape[axis], least, what))).read(x)


def conformed(node: ge.Node, unproved: Unproved) -> ge.Node:
    """`node` on operands of which the requirement is proved, after a check at run time."""
    name, extent, wanted = node.operator.__name__, unproved.extent, unproved.wanted
    shapes = unproved.broadcast_shapes
    if shapes and all(any(same_shape(x.shape, shape) for shape in shapes) for x in node.operands):
        return _stretched(node, unproved)
    # The requirement may be on an axis plus a constant, such as its padding.
    gaps = [gap for x in node.operands for n in x.shape if type(gap := extent - n) is int]
    if not gaps or not (unproved.is_equality or type(wanted) is int):
        raise unproved
    gap = min(gaps, key=abs)
    extent, wanted = extent - gap, wanted - gap
    if unproved.is_equality:
        _check_equal(extent, wanted, ValueError, name)
    else:
        wanted = _checked_least(extent, wanted, name)

    def conform(x: Tensor) -> Tensor:
        for axis in [axis for axis, n in enumerate(x.shape) if identical(n, extent)]:
            x = Items(axis, _iota(wanted)).read(x)
        return x

    return node.map(conform)


def _stretched(node: ge.Node, unproved: Unproved) -> ge.Node:
    """Broadcast along one axis, on which either of two extents may turn out to be 1."""
    axis, pair = unproved.broadcast_axis, (unproved.extent, unproved.wanted)
    present = [x.shape[axis] for x in node.operands if x.ndim >= -axis]
    stretchable = [n for n in pair if any(identical(n, m) for m in present)]
    stretchable = [n for n in stretchable if not known_at_most(2, n)]
    a, b = map(as_count, pair)
    fits = a == b
    for extent in stretchable:
        fits = fits | (as_count(extent) == 1)
    message = f"{node.operator.__name__} cannot broadcast the extents {{0}} and {{1}}"
    control.check(fits, ValueError, message, a, b)
    # An extent that no operand has is that of a static input, and so cannot give way.
    fixed = [n for n in pair if not any(identical(n, m) for m in stretchable)]
    fixed.sort(key=lambda n: any(identical(n, m) for m in present))
    common = fixed[0] if fixed else extents.bind(arithmetic.where(a == 1, b, a), maximum(*pair))

    def stretch(x: Tensor) -> Tensor:
        extent = x.shape[axis] if x.ndim >= -axis else 1
        if identical(extent, common) or not any(identical(extent, n) for n in pair):
            return x
        return Items(x.ndim + axis, arithmetic.minimum(_iota(common), extent - 1)).read(x)

    return node.map(stretch)


implementations["conformed"] = conformed
