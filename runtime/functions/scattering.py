"""Scatters along any axes."""

from math import prod

from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.dialects.symbolic import estimate
from msir.runtime.tensor import Tensor, dispatch, steps
from msir.runtime.tensor.graph import current_graph

_ELEMENTS_FOR_AN_INDEX = 8
"""An index costs less than transposing this many elements there and back."""


def scattered(x: Tensor, to_front: Shape, rows: Tensor, updates: Tensor) -> Tensor:
    """TensorScatterUpdate on `x.transpose(to_front)`, transposed back. The other axes keep their order.

    Where that takes few indices, it indexes the axes in between too, so that compiled code can make
    the update in place.
    """
    *batch, depth = rows.shape
    indexed = to_front[:depth]
    between = [axis for axis in range(max(indexed, default=0)) if axis not in indexed]
    shape = (*batch, *(x.shape[axis] for axis in between))
    are_few = _likely_size(shape) * _ELEMENTS_FOR_AN_INDEX <= _likely_size(x.shape)
    if not (between and are_few and current_graph()):
        updated = dispatch.apply(
            ge.TensorScatterUpdate, steps.Permute(to_front).read(x), rows, updates
        )
        return steps.Permute(steps.inverse(to_front)).read(updated)
    columns = {
        axis: rows[..., at].reshape((*batch, *[1] * len(between)))
        for at, axis in enumerate(indexed)
    }
    for later, axis in enumerate(reversed(between)):
        count = dispatch.apply(ge.Iota, count=x.shape[axis])
        columns[axis] = count.reshape((x.shape[axis], *[1] * later))
    ordered = tuple(columns[axis].broadcast_to(shape).expand_dims(-1) for axis in sorted(columns))
    indices = dispatch.apply(ge.ConcatV2, ordered, len(shape), N=len(ordered))
    return dispatch.apply(ge.TensorScatterUpdate, x, indices, updates)


def _likely_size(shape: Shape) -> int:
    return prod(map(estimate, shape))
