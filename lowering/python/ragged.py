"""Tensors whose extents differ from one path to another.

Such a Tensor crosses a join padded to a bound, beside a vector of its real extents. After the join
those become new symbols, and the padding is sliced off. So `scf` ops keep one type for each value,
and gradients need no rule of their own.
"""

from collections.abc import Sequence

from msir.dialects.dtypes import Shape, Spec
from msir.dialects.symbolic import Dim, identical, is_capacity, known_at_most, maximum, upper_bound
from msir.runtime.functions import creation, dynamic
from msir.runtime.functions.shape import pad
from msir.runtime.tensor import Tensor, extents
from msir.runtime.tensor.graph import Graph


def bounded(spec: Spec, axes: Sequence[int]) -> Spec:
    return spec.reshaped([upper_bound(n) if at in axes else n for at, n in enumerate(spec.shape)])


def common_bound(graph: Graph, old: int, new: int, may_grow: bool) -> int:
    """A bound of both. One that `may_grow` has been raised before, so it has no fixed limit."""
    old, new = upper_bound(old), upper_bound(new)
    if is_capacity(old) or known_at_most(new, old):
        return old
    return Dim(graph.symbols.capacity(), graph.symbols) if may_grow else maximum(old, new)


def padded(x: Tensor, bound: Shape, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The extents of `x` along `axes`, and `x` padded to `bound`."""
    for axis in axes:
        if is_capacity(bound[axis]) and not known_at_most(x.shape[axis], bound[axis]):
            # This binding is where a call finds out that it needs a larger capacity.
            count = extents.tensor_of(x.shape[axis])
            fitting = extents.bind(count, bound[axis], is_new=True)
            x = dynamic.Items(axis, creation.iota(fitting)).read(x)
    pads = [(0, 0 if identical(n, most) else most - n) for n, most in zip(x.shape, bound)]
    return extents.tensor_of([x.shape[axis] for axis in axes]), pad(x, pads)


def unpadded(x: Tensor, lengths: Tensor, axes: Sequence[int]) -> Tensor:
    key = [slice(None)] * x.ndim
    for position, axis in enumerate(axes):
        key[axis] = slice(extents.bind(lengths[position], x.shape[axis]))
    return x[tuple(key)].copy()
