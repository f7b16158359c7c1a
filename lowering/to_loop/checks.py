"""Explicit bounds checks for gathers and scatters, and the canonical form of scatters."""

from collections.abc import Hashable, Sequence
from functools import partial, reduce
from math import prod
from operator import add, and_
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import ge
from msir.dialects.dtypes import I32, I64, Shape
from msir.dialects.loop.linear import strides_of
from msir.dialects.symbolic import Dim, guarding, identical, known_at_most, polynomial_of
from msir.lowering.ge_passes.decompose import CoreGraph
from msir.lowering.ge_passes.peephole import made_by, spec
from msir.lowering.rewriting import before, operators, rewrite, tensor_of, value_of
from msir.lowering.to_loop.batched_scatters import batched_scatter
from msir.lowering.to_loop.ranges import columns_of, range_of
from msir.runtime.operators.indexing import SCATTERS, out_of_range
from msir.runtime.scalars import POINTWISE, REDUCTIONS
from msir.runtime.tensor import Tensor, extents, is_constant
from msir.runtime.tensor.dispatch import apply, apply_all


def check_indices(root: Operation) -> None:
    """Assert that indices are in range, and leave each scatter batched, or with one row index."""
    # The layers of a stack pass the same indices, whose check and row numbers then serve them all.
    rows: dict[tuple[Block | None, SSAValue, Hashable], list[Tensor]] = {}
    for op in operators(root):
        if not (isinstance(op, ge.GatherNd) or type(op) in SCATTERS):
            continue
        x, indices, *_ = op.operands
        key = op.parent, indices, tuple(map(polynomial_of, spec(x).shape))
        if key not in rows:
            rows[key] = []
            # An index that is out of range fails when it is reached, so it must record no guard.
            with before(op, CoreGraph), guarding(None):
                _assert_in_range(op.node())
        if type(op) in SCATTERS and not batched_scatter(op):
            rewrite(op, partial(_scatter_rows, columns_of(indices), rows[key]), CoreGraph)


def _is_below(index: SSAValue, extent: int) -> bool:
    least, greatest = range_of(index)
    return known_at_most(0, least) and known_at_most(greatest + 1, extent)


def _are_below(indices: Tensor, limits: int | Shape) -> Tensor:
    wide = indices.astype(I64)
    return ((wide >= 0) & (wide < extents.tensor_of(limits))).all()


def _assert_in_range(node: ge.Node) -> None:
    """Those of `x[i]` and of a sort are provably in range, and need no check."""
    x, indices = spec(node.inputs["x"]), node.inputs["indices"]
    parts_with_limits: list[tuple[SSAValue, Any]] = [(indices, x.shape[: spec(indices).shape[-1]])]
    if columns := columns_of(indices):
        parts_with_limits = [pair for pair in zip(columns, x.shape) if not _is_below(*pair)]
    if not parts_with_limits:
        return
    valid = reduce(and_, (_are_below(tensor_of(part), limit) for part, limit in parts_with_limits))
    if not (is_constant(valid) and valid):
        shown = tuple(extents.tensor_of(n) for n in x.shape if type(n) is Dim)
        fields = (f"{{{at}}}" for at in range(len(shown)))
        parts = [next(fields) if type(n) is Dim else str(n) for n in x.shape]
        message = out_of_range(node, f"({', '.join(parts)}{',' * (x.ndim == 1)})")
        apply_all(ge.Assert, valid, shown, error="IndexError", format=message)


def _scatter_rows(columns: Sequence[SSAValue] | None, known: list[Tensor], node: ge.Node) -> Tensor:
    """`known` holds the row numbers, once they have been computed."""
    x: Tensor = node.inputs["x"]
    indices, updates = node.inputs["indices"], node.inputs["updates"]
    if identical(x.size, 0) or identical(updates.size, 0):
        return x
    depth = indices.shape[-1]
    known[:] = known or [_row_numbers(indices, columns, x.shape[:depth])]
    rows, width = known[0], prod(x.shape[depth:])
    target = x.reshape(prod(x.shape[:depth]), width)
    return apply(node.operator, target, rows, updates.reshape(rows.size, width)).reshape(x.shape)


def _row_numbers(indices: Tensor, columns: Sequence[SSAValue] | None, shape: Shape) -> Tensor:
    strides = strides_of(shape)
    if len(shape) == 1:
        rows = indices
    elif columns:
        terms = (tensor_of(c).astype(I64) * extents.tensor_of(n) for c, n in zip(columns, strides))
        rows = reduce(add, terms)
    else:
        rows = (indices.astype(I64) * extents.tensor_of(strides)).sum(-1)
    if _is_computed(rows) and known_at_most(prod(shape), 2**31):
        rows = rows.astype(I32)
    return rows.reshape(rows.size, 1)


def _is_computed(rows: Tensor) -> bool:
    """Whether the rows are stored for the scatter alone, so that narrowing them costs no pass."""
    value = value_of(rows)
    while reshape := made_by(value, "Reshape"):
        value = reshape.inputs["x"]
    return type(value.owner) in POINTWISE or type(value.owner) in REDUCTIONS
