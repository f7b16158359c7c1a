"""Staging the operators whose shape inputs are computed from data.

Such an input normally is a constant. Here its elements are checked at run time, and become extents.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from math import prod
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.ge.shapes import broadcast, normal_axis
from msir.dialects.symbolic import Undecided, Unproved, identical, known_at_most
from msir.runtime.functions import creation
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.dynamic import Items, as_count, unbounded_extent
from msir.runtime.functions.indexing import read
from msir.runtime.functions.shape import stack
from msir.runtime.tensor import Tensor, contents, dispatch, wrap
from msir.runtime.tensor.control import check
from msir.runtime.tensor.extents import bind, known_elements, tensor_of

Size = int | Tensor
"""An integer that may be symbolic, or an Int64 scalar if it comes from data."""
Sizes = tuple[Size, ...]


def sizes_of(tensor: Tensor) -> Sizes:
    """The integers in `tensor`. Those that were concatenated with data stay known."""
    if (elements := known_elements(tensor)) is not None:
        return tuple(elements.ravel().tolist())
    value = contents(tensor)
    assert isinstance(value, SSAValue)
    if (array := ge.constant_value(value)) is not None:
        return sizes_of(wrap(array))
    if isinstance(op := value.owner, ge.ConcatV2 | ge.Pack) and tensor.ndim == 1:
        return tuple(n for part in op.node().operands for n in sizes_of(wrap(part)))
    flat = tensor.astype(t.I64).reshape((tensor.size,))
    return tuple(flat[at] for at in range(tensor.size))


def reshaped(x: Tensor, sizes: Sizes) -> Tensor:
    """One of `sizes` may be -1."""
    if not any(isinstance(n, Tensor) for n in sizes):
        with suppress(Undecided):
            return x.reshape(sizes)
    wanted, size = stack([*map(as_count, sizes)]), as_count(x.size)
    is_free = wanted == -1
    extents = where(is_free, size // where(is_free, 1, wanted).prod(), wanted)
    fits = (is_free.sum() <= 1) & (extents >= 0).all() & (extents.prod() == size)
    check(fits, ValueError, "cannot reshape {0} into {1}", tensor_of(x.shape), wanted)
    shape = [n if isinstance(n, int) and known_at_most(0, n) else None for n in sizes]
    if sum(n is None for n in shape) == 1:
        rest = prod(n for n in shape if n is not None)
        shape = [x.size // rest if n is None and known_at_most(1, rest) else n for n in shape]
    new = [unbounded_extent(extents[at]) if n is None else n for at, n in enumerate(shape)]
    flat = x.reshape((x.size,))
    if not identical(prod(new), x.size):
        flat = Items(0, creation.iota(prod(new))).read(flat)
    return flat.reshape(new)


def expanded(x: Tensor, sizes: Sizes) -> Tensor:
    """`x`, broadcast with a Tensor of these extents."""
    extents = creation.as_new_shape(sizes)
    try:
        return x.broadcast_to(broadcast(x.shape, extents))
    except Unproved:
        # An operator's operands are broadcast at run time where their extents depend on data.
        return where(creation.full(extents, True, t.BOOL), x, x)


def top_count(k: Size, extent: int) -> int:
    """How many of `extent` elements a top-k takes."""
    if isinstance(k, int):
        return k
    fits = (k >= 0) & (k <= extent)
    check(fits, ValueError, "needs a k from 0 to {0}, got {1}", as_count(extent), k)
    return bind(k, extent)


def _with_extents(node: ge.Node, port: str) -> Sequence[Tensor]:
    given: Tensor = node.inputs[port]
    extents = np.fromiter(creation.as_new_shape(sizes_of(given)), object).reshape(given.shape)
    node.inputs[port] = node.operator.static_value(extents)
    return dispatch.evaluate(node)


def _reshape(x: Tensor, shape: Tensor, axis: int, num_axes: int) -> Tensor:
    before, after = ge.Reshape.kept(x.shape, axis, num_axes)
    return reshaped(x, (*before, *sizes_of(shape), *after))


def _broadcast_to(x: Tensor, shape: Tensor) -> Tensor:
    y = expanded(x, sizes_of(shape))
    message = "BroadcastTo cannot stretch shape {0} to shape {1}"
    if y.ndim != shape.size:
        raise ValueError(f"BroadcastTo cannot stretch shape {x.shape} to rank {shape.size}")
    check(tensor_of(y.shape) == shape, ValueError, message, tensor_of(x.shape), shape)
    return y


def _range(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    first, last, step = (bound.reshape(()) for bound in (start, limit, delta))
    fits = (step != 0) & ((last == first) | ((last > first) == (step > 0)))
    check(fits, ValueError, "Range cannot go from {0} to {1} in steps of {2}", first, last, step)
    counted_in = t.F64 if start.dtype is t.F64 else t.F32
    return creation.stepped(first, last, step, start.dtype, counted_in)


def _slice(x: Tensor, offsets: Tensor, size: Tensor) -> Tensor:
    starts, sizes, shape = sizes_of(offsets), sizes_of(size), tensor_of(x.shape)
    if not len(starts) == len(sizes) == x.ndim:
        raise ValueError(f"Slice needs an offset and a size for each axis of shape {x.shape}")
    counts = where(size == -1, shape - offsets, size).astype(t.I64)
    fits = (offsets >= 0) & (counts >= 0) & (offsets + counts <= shape)
    message = "Slice cannot take {0} elements from {1} on, of shape {2}"
    check(fits, ValueError, message, size, offsets, shape)
    for axis, (start, count, extent) in enumerate(zip(starts, sizes, x.shape)):
        if isinstance(start, int) and isinstance(count, int) and identical(count, -1):
            count = extent - start
        elif not (isinstance(count, int) and known_at_most(0, count)):
            count = bind(counts[axis], extent)
        x = Items(axis, creation.iota(count) + start).read(x)
    return x


def _strided_slice(node: ge.Node, x: Tensor, begin: Tensor, end: Tensor) -> Tensor:
    node.inputs.update(begin=sizes_of(begin), end=sizes_of(end))
    return read(x, tuple(ge.StridedSlice.key(node)))


def _top_k(node: ge.Node, x: Tensor, k: Tensor, dim: int) -> Sequence[Tensor]:
    node.inputs["k"] = top_count(as_count(k), x.shape[normal_axis(dim, x.ndim)])
    return dispatch.evaluate(node)


class Rule(NamedTuple):
    """`stage` takes a node of Tensors, in which the static inputs `ports` are Tensors too."""

    ports: tuple[str, ...]
    stage: Callable[[ge.Node], Sequence[Tensor] | Tensor]


def _extents_at(port: str) -> Rule:
    return Rule((port,), lambda node: _with_extents(node, port))


RULES: Mapping[type[ge.Operator], Rule] = {
    ge.BroadcastTo: Rule(("shape",), lambda node: node.call(_broadcast_to)),
    ge.Fill: _extents_at("dims"),
    ge.OneHot: _extents_at("depth"),
    ge.Pad: _extents_at("paddings"),
    ge.Range: Rule(("start", "limit", "delta"), lambda node: node.call(_range)),
    ge.Reshape: Rule(("shape",), lambda node: node.call(_reshape)),
    ge.ScatterNd: _extents_at("shape"),
    ge.Slice: Rule(("offsets", "size"), lambda node: node.call(_slice)),
    ge.StridedSlice: Rule(("begin", "end"), lambda node: node.call(_strided_slice)),
    ge.Tile: _extents_at("multiples"),
    ge.TopKV2: Rule(("k",), lambda node: node.call(_top_k)),
    ge.UnsortedSegmentSum: _extents_at("num_segments"),
}


def may_come_from_data(operator: type[ge.Operator], port: str) -> bool:
    return operator in RULES and port in RULES[operator].ports
