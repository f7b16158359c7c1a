"""Following a set of rows through core operators, and restating those for a block of the rows.

The rows of a tensor are given by their stride in its row-major order. So a reshape leaves them as
they are, and they may be a part of an axis, as where heads that share keys are merged with queries.
"""

from collections.abc import Hashable, Sequence
from math import prod
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.dialects.ge.selection import Run, Selection
from msir.dialects.ge.shapes import normal_axes, normal_axis, with_extent
from msir.dialects.symbolic import identical
from msir.lowering.ge_passes.peephole import spec
from msir.runtime.functions.creation import iota
from msir.runtime.functions.indexing import take
from msir.runtime.operators.axes import gather_along
from msir.runtime.scalars import POINTWISE, REDUCTIONS
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply, evaluate

Strides = tuple[int | None, ...]
"""For the operands of an op and then its result: the stride of the rows, if it has them."""

_ELEMENTWISE = {*POINTWISE, ge.Cast, ge.SelectV2, ge.BroadcastTo}
_ELEMENTWISE |= {ge.StopGradient, ge.Watch, ge.Barrier}
_MOVING = (
    *(ge.Reshape, ge.Transpose, ge.GatherNd, ge.Iota),
    *(ge.StridedSlice, ge.SliceUpdate, ge.ConcatV2),
)


def values_of(op: ge.Operator) -> list[SSAValue]:
    return [*op.node().operands, *op.results]


def is_local(op: Operation) -> bool:
    """Whether each element of the result takes a few elements of the operands to compute."""
    return type(op) in _ELEMENTWISE or isinstance(op, _MOVING)


def divides(part: int, whole: int) -> bool:
    return identical(whole // part * part, whole)


def _labels(op: ge.Operator) -> Sequence[Sequence[Hashable]] | None:
    """A label for each axis of the operands and of the result, as in an Einstein sum."""
    node, (*operands, result) = op.node(), (spec(value).shape for value in values_of(op))
    axes = range(len(result))
    if type(op) in _ELEMENTWISE:
        return [
            [a if identical(n, result[a]) else None for a, n in enumerate(x, len(axes) - len(x))]
            for x in (*operands, result)
        ]
    if type(op) in REDUCTIONS:
        own = range(len(operands[0]))
        gone = normal_axes(node.inputs["axes"], len(own))
        kept = [a for a in own if node.attrs["keep_dims"] or a not in gone]
        return [own, [None if a in gone else a for a in kept]]
    match op:
        case ge.Contract():
            return ge.Contract.terms(node.attrs["equation"])
        case ge.Transpose():
            return [axes, normal_axes(node.inputs["perm"], len(axes))]
        case ge.GatherNd():
            batch = range(len(operands[1]) - 1)
            within = axes[len(batch) :]
            return [[*[None] * operands[1][-1], *within], [*batch, None], axes]
        case ge.StridedSlice():
            runs = ge.StridedSlice.selection(node, operands[0]).runs
            whole = [
                a if run.is_whole(n) else None for a, (run, n) in enumerate(zip(runs, *operands))
            ]
            # Apart from axes of extent 1, the result has those of the runs, in order.
            moving = (label for label, run in zip(whole, runs) if not identical(run.length, 1))
            return [whole, [None if identical(n, 1) else next(moving) for n in result]]
        case ge.SliceUpdate():
            runs = op.selection(operands[1], node.attrs["begin"], node.attrs["strides"]).runs
            return [[a if runs[a].is_whole(result[a]) else None for a in axes]] * 3
        case ge.ConcatV2():
            joined = normal_axis(node.inputs["concat_dim"], len(axes))
            return [[None if a == joined else a for a in axes]] * (len(operands) + 1)
        case ge.Iota():
            return [axes]
    return None


class Rows(NamedTuple):
    length: int

    def place(self, shape: Shape, stride: int) -> tuple[int, int] | None:
        """The axis that holds the rows, and their stride along it."""
        for axis in reversed(range(len(shape))):
            after = prod(shape[axis + 1 :])
            if divides(after, stride) and divides(stride // after * self.length, shape[axis]):
                return axis, stride // after
        return None

    def through(self, op: Operation, value: SSAValue, stride: int) -> Strides | None:
        """The rows of all the values of `op`, from those of one. None if they cannot be followed."""
        if not isinstance(op, ge.Operator) or len(op.results) != 1:
            return None
        values = values_of(op)
        if isinstance(op, ge.Reshape):
            fits = all(self.place(spec(x).shape, stride) for x in values)
            return (stride, stride) if fits else None
        labels, place = _labels(op), self.place(spec(value).shape, stride)
        if labels is None or place is None or value not in values:
            return None
        if (label := labels[values.index(value)][place[0]]) is None:
            return None
        return tuple(
            place[1] * prod(spec(x).shape[own.index(label) + 1 :]) if label in own else None
            for x, own in zip(values, labels)
        )


class RowBlock(NamedTuple):
    """Some of the rows. A tensor's part has their `numbers` in place of all."""

    rows: Rows
    numbers: Tensor

    def _cut(self, shape: Shape, stride: int) -> tuple[int, Shape]:
        """The axis that holds the rows, and its factors: what is outside them, they, and inside."""
        place = self.rows.place(shape, stride)
        assert place is not None
        axis, inner = place
        return axis, (shape[axis] // (inner * self.rows.length), self.rows.length, inner)

    def shape(self, whole: Shape, stride: int) -> Shape:
        axis, (outer, _, inner) = self._cut(whole, stride)
        return with_extent(whole, axis, outer * self.numbers.size * inner)

    def read(self, whole: Tensor, stride: int) -> Tensor:
        axis, factors = self._cut(whole.shape, stride)
        unfolded = whole.reshape((*whole.shape[:axis], *factors, *whole.shape[axis + 1 :]))
        return gather_along(unfolded, axis + 1, self.numbers).reshape(
            self.shape(whole.shape, stride)
        )

    def _positions(self, size: int, stride: int) -> Tensor:
        """The rows of the block, among the runs of `stride` elements of a tensor of that size."""
        length = self.rows.length
        return iota(size // (stride * length))[:, None] * length + self.numbers

    def write(self, whole: Tensor, stride: int, part: Tensor) -> Tensor:
        places = self._positions(whole.size, stride).expand_dims(-1)
        runs = whole.reshape((whole.size // stride, stride))
        updates = part.reshape((*places.shape[:2], stride))
        return apply(ge.TensorScatterUpdate, runs, places, updates).reshape(whole.shape)

    def restated(self, op: ge.Operator, operands: Sequence[Tensor], stride: int | None) -> Tensor:
        """`op` on the parts of its operands. Without a `stride`, it reduces over the rows."""
        whole = spec(op.results[0])
        if stride is not None:
            shape = self.shape(whole.shape, stride)
            match op:
                case ge.Reshape():
                    return operands[0].reshape(shape)
                case ge.BroadcastTo():
                    return operands[0].broadcast_to(shape)
                case ge.StridedSlice():
                    old = spec(op.operands[0]).shape
                    runs = zip(op.selection(op.node(), old).runs, old, operands[0].shape)
                    own = (run if identical(n, m) else Run(0, m) for run, n, m in runs)
                    return take(operands[0], Selection(tuple(own), shape))
                case ge.Iota():
                    starts = self._positions(whole.size, stride).expand_dims(-1) * stride
                    return (starts + iota(stride)).reshape(shape)
        return evaluate(op.node().with_operands(operands))[0]
