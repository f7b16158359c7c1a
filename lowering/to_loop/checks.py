"""Explicit bounds checks for gathers and scatters, and the canonical form of scatters."""

from math import prod

from xdsl.ir import Operation, SSAValue

from msir.dialects import ge
from msir.dialects.dtypes import I64
from msir.dialects.loop.linear import strides_of
from msir.dialects.symbolic import Dim, guarding, identical, known_at_most
from msir.lowering.ge_passes.decompose import CoreGraph
from msir.lowering.ge_passes.peephole import made_by, spec
from msir.lowering.rewriting import before, operators, rewrite, tensor_of
from msir.lowering.to_loop.ranges import range_of
from msir.runtime.operators.indexing import SCATTERS, out_of_range
from msir.runtime.tensor import Tensor, extents, is_constant
from msir.runtime.tensor.dispatch import apply, apply_all


def check_indices(root: Operation) -> None:
    """Assert that indices are in range, and leave each scatter with one index into a matrix."""
    for op in operators(root):
        if (isinstance(op, ge.GatherNd) or type(op) in SCATTERS) and not _is_in_range(op.node()):
            # An index that is out of range fails when it is reached, so it must record no guard.
            with before(op, CoreGraph), guarding(None):
                _assert_in_range(op.node().map(tensor_of))
        if type(op) in SCATTERS:
            rewrite(op, _scatter_rows, CoreGraph)


def _is_in_range(node: ge.Node) -> bool:
    """Whether each index is provably in range, as those of `x[i]` and of a sort are."""
    indices = node.inputs["indices"]
    joined = made_by(indices, "ConcatV2")
    columns = joined.inputs["x"] if joined else [indices]
    if len(columns) != spec(indices).shape[-1] or not all(
        identical(spec(x).shape[-1], 1) for x in columns
    ):
        return False
    return all(map(_is_below, columns, spec(node.inputs["x"]).shape))


def _is_below(index: SSAValue, extent: int) -> bool:
    least, greatest = range_of(index)
    return known_at_most(0, least) and known_at_most(greatest + 1, extent)


def _assert_in_range(node: ge.Node) -> None:
    x, indices = node.inputs["x"], node.inputs["indices"].astype(I64)
    limits = extents.tensor_of(x.shape[: indices.shape[-1]])
    valid = ((indices >= 0) & (indices < limits)).all()
    if not (is_constant(valid) and valid):
        shown = tuple(extents.tensor_of(n) for n in x.shape if type(n) is Dim)
        fields = (f"{{{at}}}" for at in range(len(shown)))
        parts = [next(fields) if type(n) is Dim else str(n) for n in x.shape]
        message = out_of_range(node, f"({', '.join(parts)}{',' * (x.ndim == 1)})")
        apply_all(ge.Assert, valid, shown, error="IndexError", format=message)


def _scatter_rows(node: ge.Node) -> Tensor:
    x: Tensor = node.inputs["x"]
    indices, updates = node.inputs["indices"], node.inputs["updates"]
    if identical(x.size, 0) or identical(updates.size, 0):
        return x
    depth = indices.shape[-1]
    width = prod(x.shape[depth:])
    rows = (indices.astype(I64) * extents.tensor_of(strides_of(x.shape[:depth]))).sum(-1)
    target, count = x.reshape(prod(x.shape[:depth]), width), rows.size
    updated = apply(node.operator, target, rows.reshape(count, 1), updates.reshape(count, width))
    return updated.reshape(x.shape)
