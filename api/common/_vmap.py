"""`vmap` and the Jacobians. A mapped axis is a loop, which is right for any function."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msir.common._autodiff import check_reach, checked_positions
from msir.common._recording import Recording, map_leaves, map_tensors, refilled, tensors_in
from msir.common._source import for_each
from msir.common._transform import Transform
from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.runtime.cell import CellBase
from msir.runtime.functions import creation, indexing
from msir.runtime.functions.shape import stack
from msir.runtime.tensor import Tensor, contents, control, overwrite, spec_of_tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.graph import call, current_graph

__all__ = ["jacfwd", "jacrev", "vmap"]

_MOST_UNROLLED = 4
"""A graph repeats a mapped function for up to this many items, and loops over more."""


def _stacked(item: Callable[[Any], Any], count: int, unroll: bool = False) -> Any:
    """What `item` gives for each index below `count`, with a new first axis on every Tensor."""
    first = map_tensors(Tensor.copy, item(0))
    specs = [spec_of_tensor(y) for y in tensors_in(first)]

    def later(index: Any) -> list[Tensor]:
        ys = [y.copy() for y in tensors_in(item(index))]
        if [spec_of_tensor(y) for y in ys] != specs:
            raise ValueError("a mapped function must give the same shapes and dtypes for each item")
        return ys

    if unroll or current_graph() is None or count <= _MOST_UNROLLED:
        rows = [tensors_in(first), *map(later, range(1, count))]
        return refilled(first, (stack(column) for column in zip(*rows)))

    # Adding -0.0 changes no float, whereas 0.0 changes -0.0.
    results = [creation.full((count, *spec.shape), -0.0, spec.dtype) for spec in specs]

    def fill(index: Tensor, ys: list[Tensor]) -> None:
        for rows, y in zip(results, ys):
            # The gradient of adding to a row, unlike that of overwriting it, touches no other.
            operator = ge.TensorScatterAdd if y.dtype.is_inexact else ge.TensorScatterUpdate
            overwrite(rows, apply(operator, rows, index.reshape(1), y))

    fill(Tensor(0), tensors_in(first))
    for_each(1, count, lambda index: fill(index, later(index)))
    return refilled(first, results)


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
    return value if value is None or isinstance(value, Tensor) else creation.as_tensor(value)


class _Mapped(Transform):
    name = "vmap"

    def __init__(self, fn: Any, in_axes: Any, out_axes: Any) -> None:
        super().__init__(fn)
        self._in_axes, self._out_axes = in_axes, out_axes

    def _compute(self, /, *args: Any, **kwargs: Any) -> Any:
        cells = _members(self._fn) if isinstance(self._fn, CellBase) else []
        axes = _axes(args, self._in_axes, "in_axes")
        xs = [x if axis is None else _moved(x, axis, 0) for x, axis in zip(tensors_in(args), axes)]
        sizes = {len(x) for x, axis in zip(xs, axes) if axis is not None} | ({len(cells)} - {0})
        if len(sizes) != 1 or 0 in sizes:
            raise ValueError(
                f"vmap needs mapped axes of one length above 0, got lengths {sorted(sizes)}"
            )

        def item(index: Any) -> Any:
            parts = [x if axis is None else _row(x, index) for x, axis in zip(xs, axes)]
            mapped = [(part, contents(part)) for part, axis in zip(parts, axes) if axis is not None]
            result = call(cells[index] if cells else self._fn, *refilled(args, parts), **kwargs)
            if any(contents(part) is not before for part, before in mapped):
                raise refusal(
                    TypeError("a function under vmap cannot write to a mapped argument"),
                    "write to a copy, and return it",
                )
            return map_leaves(_as_tensor, result)

        results = _stacked(item, sizes.pop(), unroll=bool(cells))
        placed = zip(tensors_in(results), _axes(results, self._out_axes, "out_axes"))
        return refilled(
            results, (_unmapped(y) if axis is None else _moved(y, 0, axis) for y, axis in placed)
        )


def _members(cell: Any) -> list[Any]:
    from msir.nn.layer.container import CellList

    return list(cell) if isinstance(cell, CellList) else []


def _unmapped(y: Tensor) -> Tensor:
    first = indexing.read(y, 0)
    same = (y == first) | ((y != y) & (first != first))
    control.check(
        same, ValueError, "out_axes is None for a result that varies along the mapped axis"
    )
    return first


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """`fn` for each item along `in_axes`, stacked along `out_axes`. A CellList gives a Cell to each."""
    return _Mapped.of(fn, in_axes, out_axes)


def _basis(likes: Sequence[Tensor], which: int, index: Any) -> list[Tensor]:
    """Zeros like each Tensor, but for a one at a flat index of one of them."""
    like = likes[which]
    unit = (creation.iota(like.size) == index).astype(like.dtype).reshape(like.shape)
    return [unit if at == which else creation.zeros_like(x) for at, x in enumerate(likes)]


def _rows(recording: Recording) -> list[list[Tensor]]:
    """For each output and each input, the Jacobian as a matrix."""
    ys, xs = tensors_in(recording.outputs), tensors_in(recording.inputs)

    def of(which: int) -> list[Tensor]:
        count = ys[which].size
        if not count:
            return [creation.zeros((0, x.size), x.dtype) for x in xs]
        rows = _stacked(
            lambda index: tensors_in(recording.pull(_basis(ys, which, index))[0]), count
        )
        return [block.reshape(count, x.size) for block, x in zip(rows, xs)]

    return [of(which) for which in range(len(ys))]


class _Jacobian(Transform):
    name = "a Jacobian"

    def __init__(self, fn: Any, positions: Any, has_aux: bool) -> None:
        super().__init__(fn)
        self._positions = checked_positions(positions)
        self._has_aux = has_aux

    def _blocks(self, recording: Recording) -> list[list[Tensor]]:
        return _rows(recording)

    def _compute(self, /, *args: Any, **kwargs: Any) -> Any:
        check_reach(self._positions, args)
        if not self._positions or not all(tensors_in(args[at]) for at in self._positions):
            raise TypeError("grad_position must name arguments that are Tensors")
        recording = Recording(self._fn, args, kwargs, self._positions, has_aux=self._has_aux)
        recording.count_numbers_as_outputs()
        blocks = self._blocks(recording)
        inputs = tuple(recording.inputs.values())
        by_output = (
            refilled(
                inputs if len(inputs) > 1 else inputs[0],
                [block.reshape((*y.shape, *x.shape)) for block, x in zip(row, tensors_in(inputs))],
            )
            for y, row in zip(tensors_in(recording.outputs), blocks)
        )
        jacobian = refilled(recording.outputs, by_output)
        return (jacobian, recording.aux) if self._has_aux else jacobian


class _ForwardJacobian(_Jacobian):
    def _blocks(self, recording: Recording) -> list[list[Tensor]]:
        return [[block.T for block in column] for column in zip(*_rows(recording.transposed()))]


def jacrev(
    fn: Callable[..., Any], grad_position: Any = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The Jacobian of each result by each input, a row at a time. The result's axes come first."""
    return _Jacobian.of(fn, grad_position, has_aux)


def jacfwd(
    fn: Callable[..., Any], grad_position: Any = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """As `jacrev`, a column at a time, which is quicker if the inputs are the smaller."""
    return _ForwardJacobian.of(fn, grad_position, has_aux)
