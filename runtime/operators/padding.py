"""Padding. Every mode is built from slices, so their gradients need no scatter."""

from msir.dialects import ge
from msir.dialects.ge.padding import Padding
from msir.dialects.ge.shapes import with_extent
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
        x = extended(x, axis, max(before, 0), max(after, 0), mode)
    return pad(x, [(min(before, 0), min(after, 0)) for before, after in pairs])


def extended(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    """`x` padded along one axis in the mode "reflect" or "edge"."""
    if not before and not after:
        return x
    if mode == "reflect":
        head, tail = sliced(x, axis, before, 0, -1), sliced(x, axis, -2, -2 - after, -1)
    else:
        head = sliced(x, axis, 0, 1).broadcast_to(with_extent(x.shape, axis, before))
        tail = sliced(x, axis, -1, None).broadcast_to(with_extent(x.shape, axis, after))
    return concat([head, x, tail], axis)
