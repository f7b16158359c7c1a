"""`vmap`. A mapped axis becomes a loop, which is correct for any function, even one with effects."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.symbolic import identical, is_static, known_at_most, resolved
from msir.lowering.python.library_control import for_each
from msir.runtime.functions import creation, indexing, promotion
from msir.runtime.functions.shape import stack
from msir.runtime.tensor import Tensor, contents, control, overwrite, spec_of_tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.graph import call_for_tensors, current_graph
from msir.runtime.tensor.trees import map_leaves, map_tensors, refilled, tensors_in

_MOST_UNROLLED = 4
"""A mapped axis of up to this extent is unrolled. A longer one becomes a loop."""


@runtime_checkable
class Ensemble(Protocol):
    """A collection with one function for each item along the mapped axis, such as a `CellList`."""

    def _mapped_functions(self) -> Sequence[Callable[..., Any]]: ...


def stack_results(item: Callable[[Any], Any], count: int, unroll: bool = False) -> Any:
    """What `item` gives for each index below `count`, with a new first axis on every Tensor."""
    first = map_tensors(Tensor.copy, item(0))
    specs = [spec_of_tensor(y) for y in tensors_in(first)]

    def later(index: Any) -> list[Tensor]:
        ys = [y.copy() for y in tensors_in(item(index))]
        if [spec_of_tensor(y) for y in ys] != specs:
            raise ValueError("a mapped function must give the same shapes and dtypes for each item")
        return ys

    if unroll or current_graph() is None or (is_static((count,)) and count <= _MOST_UNROLLED):
        rows = [tensors_in(first), *map(later, range(1, count))]
        return refilled(first, (stack(column) for column in zip(*rows)))

    # The first item is stored in any case, although a count from data may be 0.
    spare = int(not known_at_most(1, count))
    # -0.0 is the additive identity of floats: 0.0 + -0.0 would lose the sign.
    results = [creation.full((count + spare, *spec.shape), -0.0, spec.dtype) for spec in specs]

    def fill(index: Tensor, ys: list[Tensor]) -> None:
        for rows, y in zip(results, ys):
            # The gradient of a scatter-add reads one row; that of an update would copy all rows.
            operator = ge.TensorScatterAdd if y.dtype.is_inexact else ge.TensorScatterUpdate
            overwrite(rows, apply(operator, rows, index.reshape(1), y))

    fill(Tensor(0), tensors_in(first))
    for_each(1, count, lambda index: fill(index, later(index)))
    return refilled(first, [rows[:count] for rows in results] if spare else results)


def _row(x: Tensor, index: int | Tensor) -> Tensor:
    if isinstance(index, int):
        return indexing.read(x, index)
    return apply(ge.GatherNd, x, index.reshape(1))


def _axes(value: Any, axes: Any, what: str) -> list[int | None]:
    """The axis of each Tensor in `value`, where one entry of `axes` may stand for many."""
    if isinstance(axes, tuple | list):
        parts = value if isinstance(value, tuple | list) else [value]
        if len(parts) != len(axes):
            raise ValueError(f"{what} has {len(axes)} entries for {len(parts)} value(s)")
        return [axis for pair in zip(parts, axes) for axis in _axes(*pair, what)]
    if axes is not None and type(axes) is not int:
        raise TypeError(f"{what} must hold ints and None, got {axes!r}")
    if axes is not None:
        map_leaves(_refuse_array, value)
    return [axes] * len(tensors_in(value))


def _refuse_array(value: Any) -> None:
    if isinstance(value, np.ndarray):
        raise refusal(
            TypeError("vmap maps Tensors, and cannot map a NumPy array"),
            "make it a Tensor, or give it None in in_axes",
        )


def _moved(x: Tensor, source: int, target: int) -> Tensor:
    for axis in (source, target):
        if not -x.ndim <= axis < x.ndim:
            raise ValueError(f"vmap cannot map axis {axis} of a Tensor of shape {x.shape}")
    order = list(range(x.ndim))
    order.insert(target % x.ndim, order.pop(source))
    return x.transpose(order) if x.ndim > 1 else x.copy()


def _as_tensor(value: Any) -> Tensor | None:
    return value if value is None or isinstance(value, Tensor) else promotion.as_tensor(value)


def _unmapped(y: Tensor) -> Tensor:
    first = indexing.read(y, 0)
    same = (y == first) | ((y != y) & (first != first))
    control.check(
        same, ValueError, "out_axes is None for a result that varies along the mapped axis"
    )
    return first


def call_mapped(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    in_axes: Any,
    out_axes: Any,
) -> Any:
    """Call `fn` for each item along `in_axes`, and stack the results along `out_axes`."""
    # The class is tested, so that a program's own `__getattr__` is not consulted.
    cells = cast(Ensemble, fn)._mapped_functions() if issubclass(type(fn), Ensemble) else ()
    axes = _axes(args, in_axes, "in_axes")
    xs = [x if axis is None else _moved(x, axis, 0) for x, axis in zip(tensors_in(args), axes)]
    sizes = [x.shape[0] for x, axis in zip(xs, axes) if axis is not None]
    sizes += [len(cells)] if cells else []
    if not sizes or identical(sizes[0], 0) or any(size != sizes[0] for size in sizes):
        raise ValueError(
            f"vmap needs mapped axes of one length above 0, got lengths {sorted(set(sizes))}"
        )

    def item(index: Any) -> Any:
        parts = [x if axis is None else _row(x, index) for x, axis in zip(xs, axes)]
        mapped = [(part, contents(part)) for part, axis in zip(parts, axes) if axis is not None]
        result = call_for_tensors(cells[index] if cells else fn, *refilled(args, parts), **kwargs)
        if any(contents(part) is not before for part, before in mapped):
            raise refusal(
                TypeError("a function under vmap cannot write to a mapped argument"),
                "write to a copy, and return it",
            )
        return map_leaves(_as_tensor, result)

    results = stack_results(item, resolved(sizes[-1]), unroll=bool(cells))
    placed = zip(tensors_in(results), _axes(results, out_axes, "out_axes"))
    return refilled(
        results, (_unmapped(y) if axis is None else _moved(y, 0, axis) for y, axis in placed)
    )
