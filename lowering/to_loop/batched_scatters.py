"""Scatters whose leading indices only repeat the place of the update, as along a last axis.

Each item of such a batch has its own part of the target, and its one real index needs no copy.
"""

from math import prod
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from msir.dialects import ge
from msir.dialects.dtypes import I32, Shape
from msir.dialects.symbolic import estimate, identical, same_shape
from msir.lowering.ge_passes.peephole import made_by, spec
from msir.lowering.ge_passes.row_axes import Rows
from msir.lowering.to_loop.ranges import columns_of, range_of

_LEAST_ITEMS = 8
"""Fewer items would leave threads idle, which can share the rows of one target instead."""


class BatchedScatter(NamedTuple):
    rows: SSAValue
    wraps: bool
    """Whether the row numbers are taken modulo the rows of an item."""
    shapes: tuple[Shape, Shape, Shape]
    """Those of the updates, the rows and the target, for `loop.scatter`."""


def batched_scatter(op: Operation) -> BatchedScatter | None:
    x, indices, updates = op.operands
    *leading, last = columns_of(indices) or [indices]
    target, places, rank = spec(x).shape, spec(indices).shape[:-1], len(leading)
    items = prod(target[:rank])
    if estimate(items) < _LEAST_ITEMS or not same_shape(target[:rank], places[:rank]):
        return None
    if 0 in (*target, *spec(updates).shape) or not all(
        identical(n, 1) or _counts(column, Rows(n), prod(places[axis + 1 :]))
        for axis, (column, n) in enumerate(zip(leading, places))
    ):
        return None
    count, height, width = prod(places[rank:]), target[rank], prod(target[rank + 1 :])
    shapes = (items, count, width), (items, count), (items, height, width)
    dividend = _dividend(last, height)
    return BatchedScatter(dividend or last, dividend is not None, shapes)


def _counts(value: SSAValue, rows: Rows, stride: int) -> bool:
    """Whether each element is the number of its row."""
    op = value.owner
    if isinstance(op, ge.Reshape | ge.BroadcastTo | ge.Cast):
        inner = (rows.through(op, value, stride) or [None])[0]
        is_exact = spec(op.operands[0]).dtype.is_integer and spec(value).dtype.bits >= 32
        return is_exact and inner is not None and _counts(op.operands[0], rows, inner)
    if isinstance(op, ge.Const) and type(rows.length) is int and type(stride) is int:
        numbers = op.node().attrs["value"].reshape(-1, rows.length, stride)
        return bool((numbers == np.arange(rows.length)[:, None]).all())
    return isinstance(op, ge.Iota) and identical(spec(value).size, rows.length)


def _dividend(value: SSAValue, divisor: int) -> SSAValue | None:
    """The index from either end of which `value` is the remainder, if it is one."""
    while reshape := made_by(value, "Reshape"):
        value = reshape.inputs["x"]
    remainder = made_by(value, "FloorMod")
    if not remainder or not all(identical(n, divisor) for n in range_of(remainder.inputs["x2"])):
        return None
    dividend: SSAValue = remainder.inputs["x1"]
    if (cast := made_by(dividend, "Cast")) and spec(cast.inputs["x"]).dtype is I32:
        dividend = cast.inputs["x"]
    return dividend if identical(spec(dividend).size, spec(value).size) else None
