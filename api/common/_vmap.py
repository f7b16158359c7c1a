"""`vmap` and the Jacobians."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from msir.common._autodiff import check_reach, checked_positions
from msir.common._recording import Recording
from msir.common._transform import Transform
from msir.dialects.symbolic import identical
from msir.lowering.eager_batching import batched
from msir.lowering.vmap import call_mapped, map_items
from msir.runtime.functions import creation
from msir.runtime.operators.items import Unbatchable
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.trees import refilled, tensors_in

__all__ = ["jacfwd", "jacrev", "vmap"]


class _Mapped(Transform):
    name = "vmap"

    def __init__(self, fn: Any, in_axes: Any, out_axes: Any) -> None:
        super().__init__(fn)
        self._in_axes, self._out_axes = in_axes, out_axes

    def _compute(self, /, *args: Any, **kwargs: Any) -> Any:
        return call_mapped(self._fn, args, kwargs, self._in_axes, self._out_axes)


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """`fn` for each item along `in_axes`, stacked along `out_axes`. A CellList gives a Cell to each."""
    return _Mapped.of(fn, in_axes, out_axes)


def _basis(likes: Sequence[Tensor], which: int, index: int | Tensor) -> list[Tensor]:
    """A standard basis vector: zeros like each Tensor, with a 1 at `index` of Tensor `which`."""
    like = likes[which]
    unit = (creation.iota(like.size) == index).astype(like.dtype).reshape(like.shape)
    return [unit if at == which else creation.zeros_like(x) for at, x in enumerate(likes)]


def _stacked(
    row: Callable[[int | Tensor], list[Tensor]], count: int, footprint: int | None
) -> list[Tensor]:
    if footprint is not None and count > 1:
        with suppress(Unbatchable):
            return batched(row, count, footprint)
    rows: list[Tensor] = map_items(lambda index, _: row(index), [], count)
    return rows


def _rows(recording: Recording) -> list[list[Tensor]]:
    """For each output and each input, the Jacobian as a matrix."""
    ys, xs = tensors_in(recording.outputs), tensors_in(recording.inputs)

    def of(which: int) -> list[Tensor]:
        count = ys[which].size
        if identical(count, 0):
            return [creation.zeros((0, x.size), x.dtype) for x in xs]

        def row(index: int | Tensor) -> list[Tensor]:
            return tensors_in(recording.pull(_basis(ys, which, index))[0])

        rows = _stacked(row, count, recording.eager_footprint())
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
