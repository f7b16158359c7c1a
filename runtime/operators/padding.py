"""Padding. Every mode is built from slices, so their gradients need no scatter."""

from msir.dialects import ge
from msir.dialects.ge.padding import Padding
from msir.dialects.ge.shapes import with_extent
from msir.dialects.symbolic import identical, maximum, minimum
from msir.runtime.functions.shape import concat, pad
from msir.runtime.operators.axes import sliced
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.rules import composite


@composite(ge.Pad)
def pad_with_zeros(node: ge.Node, x: Tensor) -> Tensor:
    return pad(x, Padding.pairs(node, x.ndim))


@composite(ge.PadV3)
def pad_v3(node: ge.Node, x: Tensor, constant_values: Tensor | None, mode: str) -> Tensor:
    pairs = Padding.pairs(node, x.ndim)
    if mode == "constant":
        return pad(x, pairs, 0 if constant_values is None else constant_values.reshape(()))
    for axis, (before, after) in enumerate(pairs):
        x = extended(x, axis, maximum(before, 0), maximum(after, 0), mode)
    return pad(x, [(minimum(before, 0), minimum(after, 0)) for before, after in pairs])


def extended(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    """`x` padded along one axis in the mode "reflect" or "edge"."""
    if identical(before + after, 0):
        return x
    if mode == "reflect":
        last = x.shape[axis] - 1
        head = sliced(sliced(x, axis, 1, before + 1), axis, None, None, -1)
        tail = sliced(sliced(x, axis, last - after, last), axis, None, None, -1)
    else:
        head = sliced(x, axis, 0, 1).broadcast_to(with_extent(x.shape, axis, before))
        tail = sliced(x, axis, -1, None).broadcast_to(with_extent(x.shape, axis, after))
    return concat([head, x, tail], axis)
