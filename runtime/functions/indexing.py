"""`x[key]` and `x[key] = value`, by NumPy's rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.selection import Selection
from msir.dialects.ge.shapes import broadcast
from msir.dialects.symbolic import as_extent, depends_on_data, identical, maximum
from msir.runtime import compat, number
from msir.runtime.functions import arithmetic, basic_indexing, dynamic, promotion
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.scattering import scattered
from msir.runtime.tensor import (
    Tensor,
    control,
    dispatch,
    is_constant,
    overwrite,
    steps,
    storage_of,
    views,
)
from msir.runtime.tensor.core import note_write, spec_of_tensor
from msir.runtime.tensor.graph import current_graph
from msir.runtime.tensor.steps import inverse as inverse
from msir.runtime.tensor.storage import apart_from

_ALL = slice(None)


@compat.makes_views
def read(x: Tensor, key: Any) -> Tensor:
    if (found := basic_indexing.read(x, key)) is not None:
        return found
    items = _items(key, x.shape)
    for step in _run_time_slices(items, x.shape):
        x = views.rearranged(x, step)
    if not any(isinstance(item, Tensor) for item in items):
        return take(x, Selection.of(items, x.shape))
    index: _Advanced = compat.requesting((), _Advanced.of, items, x.shape)
    part = index.gather(x)
    graph = current_graph()
    if graph is not None and compat.holds(compat.Feature.VIEWS) and _is_basic(key):
        first = [0 if isinstance(item, Tensor) else item for item in items]
        # The gather has checked that an axis with such an index is not empty.
        used = (item for item in items if _axes_used(item))
        shape = [maximum(n, 1) if isinstance(item, Tensor) else n for item, n in zip(used, x.shape)]
        graph.add_view(part, x, _RunTimeSelect(index, Selection.of(first, tuple(shape))))
    return part


def write(x: Tensor, key: Any, value: Any) -> None:
    if basic_indexing.write(x, key, value):
        return
    items, value = _items(key, x.shape), promotion.as_tensor(value, x.dtype)
    if not views.can_write_in_place(x, value):
        return overwrite(x, _updated(x, items, value))
    if any(isinstance(item, Tensor) for item in items):
        index = _Advanced.of(items, x.shape)
        updates, rows = index.updates(value)._peek(), index.rows._peek()
        target = steps.Select(index.selection).of_array(storage_of(x).writable())
        places = tuple(np.moveaxis(apart_from(target, rows), -1, 0))
        target.transpose(index.to_front)[places] = apart_from(target, updates)
    else:
        selection = Selection.of(items, x.shape)
        updates = _broadcast_value(value, selection.shape)._peek()
        target = steps.Select(selection).of_array(storage_of(x).writable())
        target[...] = apart_from(target, updates)
    note_write(x)


def take(x: Tensor, selection: Selection) -> Tensor:
    return views.rearranged(x, steps.Select(selection))


def put(x: Tensor, selection: Selection, part: Tensor) -> Tensor:
    return steps.Select(selection).write(x, part)


def _is_basic(key: Any) -> bool:
    """Whether `key` would be a basic index in eager mode, where each Number is a Python int."""
    return all(
        item is None
        or item is ...
        or isinstance(item, slice | np.integer)
        or (number.kind_of(item) if isinstance(item, number.Number) else type(item)) is int
        for item in (key if isinstance(key, tuple) else (key,))
    )


def checked(index: Tensor, extent: int, axis: int) -> Tensor:
    """`index` as non-negative int64. An index out of range raises IndexError."""
    index = index.astype(t.I64)
    message = "index {0} is out of range for axis {1} of extent {2}"
    control.check((index >= -extent) & (index < extent), IndexError, message, index, axis, extent)
    return index % extent


def _bound(bound: Any) -> Any:
    if bound is None or type(bound) is int or dynamic.is_run_time(bound):
        return bound
    return dynamic.known_integer(bound)


def _run_time_slices(items: list[Any], shape: Shape) -> list[steps.Step]:
    """Take the slices with a run-time bound out of `items`, as steps that come before the rest."""
    found, axis = [], 0
    for at, item in enumerate(items):
        if type(item) is slice and any(map(dynamic.is_run_time, (item.start, item.stop))):
            step, shape = dynamic.slice_step(item, shape, axis)
            found.append(step)
            items[at] = _ALL
        axis += _axes_used(item)
    return found


def _item(item: Any) -> Any:
    if item is None or item is ...:
        return item
    if isinstance(item, slice):
        bounds = (item.start, item.stop, item.step)
        return slice(*map(_bound, bounds))
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return as_extent(item)
    try:
        index = promotion.as_tensor(
            item, t.I64 if isinstance(item, list | tuple) and not item else None
        )
    except TypeError:
        raise IndexError(f"a Tensor cannot be indexed by {type(item).__name__}") from None
    if index.dtype.is_inexact:
        raise IndexError(f"an index must hold integers or bools, not {index.dtype}")
    return index


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype is t.BOOL


def _axes_used(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return item.ndim if _is_mask(item) else 1


def _items(key: Any, shape: Shape) -> list[Any]:
    """The entries of a key, with one `...` that is followed by slices for the axes it covers."""
    items = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    spare = len(shape) - sum(map(_axes_used, items))
    if spare < 0:
        raise IndexError(f"too many indices for a Tensor of shape {shape}")
    dots = [position for position, item in enumerate(items) if item is ...]
    if len(dots) > 1:
        raise IndexError("an index can hold only one '...'")
    at = dots[0] if dots else len(items)
    items[at : at + 1] = [..., *[_ALL] * spare]
    axis = 0
    for at, item in enumerate(items):
        if _is_mask(item):
            items[at] = dynamic.fitted(item, shape[axis : axis + item.ndim], IndexError, "a mask")
            if items[at] is None:
                raise IndexError(
                    f"a mask of shape {item.shape} does not fit axis {axis} of shape {shape}"
                )
        elif isinstance(item, int) and (depends_on_data(item) or depends_on_data(shape[axis])):
            # Only a check at run time can tell whether it is in range.
            items[at] = dynamic.as_count(item)
        axis += _axes_used(item)
    return items


def _are_adjacent(items: Sequence[Any]) -> bool:
    """Adjacent advanced indices keep their position in the result. Otherwise their axes go first."""
    places = [at for at, item in enumerate(items) if isinstance(item, Tensor | int)]
    return places[-1] - places[0] == len(places) - 1


class _Advanced(NamedTuple):
    """A key with Tensors in it: a basic selection, then a gather along some of its axes."""

    selection: Selection
    to_front: Shape
    rows: Tensor
    position: int
    """Where the axes of the indices stand in the result."""

    @classmethod
    def of(cls, items: Sequence[Any], shape: Shape) -> "_Advanced":
        basic: list[Any] = []
        indices: dict[int, Tensor] = {}
        axis = 0
        for item in items:
            if _is_mask(item):
                for coordinates in dynamic.coordinates(item):
                    indices[len(basic)] = coordinates
                    basic.append(_ALL if item.ndim else None)
            elif isinstance(item, Tensor | int):
                indices[len(basic)] = checked(promotion.as_tensor(item), shape[axis], axis)
                basic.append(_ALL)
            elif item is not ...:
                basic.append(item)
            axis += _axes_used(item)
        try:
            common = broadcast(*(index.shape for index in indices.values()))
        except ValueError as error:
            raise IndexError(f"the indices do not fit each other: {error}") from None
        return cls(
            Selection.of(basic, shape),
            (*indices, *(at for at in range(len(basic)) if at not in indices)),
            shapes.stack([index.broadcast_to(common) for index in indices.values()], -1),
            min(indices) if _are_adjacent(items) else 0,
        )

    def gather(self, x: Tensor) -> Tensor:
        # A view lets GatherNd read a writable Tensor without freezing it.
        is_lazy = current_graph() is None and not storage_of(x).is_frozen
        for step in (steps.Select(self.selection), steps.Permute(self.to_front)):
            x = views.view_of(x, step) if is_lazy else step.read(x)
        picked = dispatch.apply(ge.GatherNd, x, self.rows)
        return steps.Permute(self.placed(picked.ndim)).read(picked)

    def updates(self, value: Tensor) -> Tensor:
        """An assigned value, in the layout of what GatherNd gives."""
        source = [self.selection.shape[axis] for axis in self.to_front]
        gathered = (*self.rows.shape[:-1], *source[self.rows.shape[-1] :])
        placed = self.placed(len(gathered))
        fitted = _broadcast_value(value, tuple(gathered[axis] for axis in placed))
        return fitted.transpose(inverse(placed))

    def scatter(self, x: Tensor, value: Tensor) -> Tensor:
        part = scattered(take(x, self.selection), self.to_front, self.rows, self.updates(value))
        return put(x, self.selection, part)

    def placed(self, rank: int) -> Shape:
        """The permutation from what GatherNd gives to the result."""
        count = self.rows.ndim - 1
        return (
            *range(count, count + self.position),
            *range(count),
            *range(count + self.position, rank),
        )


@dataclass(frozen=True, eq=False)
class _RunTimeSelect(steps.Step):
    """A basic index with ints that are only known at run time. `first` has 0 for each of them."""

    index: _Advanced
    first: Selection

    @property
    def operands(self) -> Sequence[Tensor]:
        return (self.index.rows,)

    def read(self, whole: Tensor) -> Tensor:
        return self.index.gather(whole)

    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        return self.index.scatter(whole, part)

    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape] | None:
        return steps.Select(self.first).layout(whole, strides)


def _broadcast_value(value: Tensor, shape: Shape) -> Tensor:
    """NumPy lets an assigned value have spare leading axes of extent 1."""
    spare = max(value.ndim - len(shape), 0)
    fitting = value.reshape(value.shape[spare:]) if prod(value.shape[:spare]) == 1 else value
    try:
        return fitting.broadcast_to(shape)
    except ValueError:
        raise ValueError(
            f"cannot assign a value of shape {value.shape} to a part of shape {shape}"
        ) from None


def _updated(x: Tensor, items: list[Any], value: Tensor) -> Tensor:
    if first := _run_time_slices(items, x.shape):
        path = steps.Path(tuple(first), spec_of_tensor(x), ())
        return path.write(x, _updated(path.read(x), items, value))
    tensors = [item for item in items if isinstance(item, Tensor)]
    if not tensors:
        selection = Selection.of(items, x.shape)
        return put(x, selection, _broadcast_value(value, selection.shape))
    if len(tensors) == 1 and _is_mask(tensors[0]) and not is_constant(tensors[0]):
        return _masked(x, items, tensors[0], value)
    return _Advanced.of(items, x.shape).scatter(x, value)


def _masked(x: Tensor, items: list[Any], mask: Tensor, value: Tensor) -> Tensor:
    """An assignment through a run-time mask, lowered to an elementwise select."""
    at = next(position for position, item in enumerate(items) if item is mask)
    selection = Selection.of([*items[:at], *[_ALL] * mask.ndim, *items[at + 1 :]], x.shape)
    start = sum(item is None or isinstance(item, slice) for item in items[:at])
    before, after = selection.shape[:start], selection.shape[start + mask.ndim :]
    part = take(x, selection).reshape((*before, mask.size, *after))
    axis = start if _are_adjacent(items) else 0
    others = (*before, *after)
    count = value.shape[axis - part.ndim] if value.ndim >= part.ndim - axis else 1
    value = _broadcast_value(value, (*others[:axis], count, *others[axis:]))
    order = [a for a in range(part.ndim) if a != axis]
    value = value.transpose((*order[:start], axis, *order[start:]))
    chosen = mask.flatten()
    if not identical(count, 1):
        given, selected = dynamic.as_count(count), chosen.sum()
        message = "cannot assign {0} values to the {1} that the mask selects"
        control.check((given == selected) | (given == 1), ValueError, message, given, selected)
        # A spare first value serves the elements before the first that is chosen.
        value = shapes.pad(value, [(int(a == start), 0) for a in range(value.ndim)])
        value = read(value, (*[_ALL] * start, arithmetic.minimum(chosen.cumsum(), given)))
    chosen = chosen.reshape((mask.size, *[1] * len(after)))
    return put(x, selection, arithmetic.where(chosen, value, part))
