"""Index-set splitting: a nest is cut at the seams of the concatenations that it reads.

Each piece then reads within one operand, so a rolled or rotated tensor is never stored.
"""

from collections.abc import Callable
from itertools import pairwise, product
from math import prod

from xdsl.ir import SSAValue

from msir.dialects import ge
from msir.dialects.dtypes import Shape, spec_of
from msir.dialects.symbolic import is_static, known_at_most, same_shape
from msir.lowering.to_loop.expressions import Index, index_over, likely_size
from msir.lowering.to_loop.rules import ELEMENTWISE, joined

Seams = set[tuple[int, int]]
"""Pairs of an axis and a position on it, at which another operand of a concatenation begins."""

_LEAST_ELEMENTS = 1 << 15
"""Below this, a copy costs less than the kernels of the pieces."""
_MOST_PIECES = 27
"""As many as a periodic stencil needs in three dimensions."""
_MOST_VALUES = 128


def _shape(value: SSAValue) -> Shape:
    return spec_of(value.type).shape


def source_of(concatenation: ge.Node, index: Index) -> tuple[SSAValue, Index] | None:
    """The operand that has the elements at `index`, if one has them all, and their index in it."""
    axis, operands = joined(concatenation)
    least, greatest = index[axis].bounds(lambda variable: variable.extent)
    for operand, start in operands:
        end = start + _shape(operand)[axis]
        if known_at_most(start, least) and known_at_most(greatest + 1, end):
            return operand, [*index[:axis], index[axis] + -start, *index[axis + 1 :]]
    return None


def pieces_of(value: SSAValue, must_stay_whole: Callable[[SSAValue], bool]) -> list[Index]:
    """Indices that together cover `value`. There is one if splitting gains nothing."""
    shape = _shape(value)
    seams = _seams_under(value, must_stay_whole) if likely_size(shape) >= _LEAST_ELEMENTS else set()
    cuts = [sorted(at for axis, at in seams if axis == each) for each in range(len(shape))]
    if not 1 < prod(len(each) + 1 for each in cuts) <= _MOST_PIECES:
        return [index_over(shape, 0)]
    found: list[Index] = []
    for box in product(*(pairwise([0, *each, extent]) for each, extent in zip(cuts, shape))):
        index = index_over([stop - start for start, stop in box], 0)
        found.append([at + start for at, (start, _) in zip(index, box)])
    return found


def _seams_under(root: SSAValue, must_stay_whole: Callable[[SSAValue], bool]) -> Seams:
    """Those of the operands of the elementwise operators that are fused into `root`."""
    seams, pending, seen, shape = Seams(), [root], {root}, _shape(root)
    while pending:
        op = (value := pending.pop()).owner
        if must_stay_whole(value) or len(seen) > _MOST_VALUES:
            return set()
        if not same_shape(_shape(value), shape):
            continue
        if isinstance(op, ge.ConcatV2):
            seams |= _seams_of(value, len(shape))
        elif isinstance(op, ELEMENTWISE) and (value is root or _may_be_fused(value)):
            pending += [x for x in op.operands if x not in seen]
            seen.update(op.operands)
    return seams


def _may_be_fused(value: SSAValue) -> bool:
    return all(isinstance(use.operation, ELEMENTWISE) for use in value.uses)


def _seams_of(value: SSAValue, levels: int) -> Seams:
    """Those of a tensor that is joined from slices, which may be cut from such a tensor in turn."""
    op, shape = value.owner, _shape(value)
    if not isinstance(op, ge.ConcatV2) or not levels:
        return set()
    axis, operands = joined(op.node())
    seams = Seams()
    for operand, start in operands:
        if not is_static((start, shape[axis])) or (inner := _within_slice(operand, levels)) is None:
            return set()
        seams |= {(axis, start), *((each, at + start * (each == axis)) for each, at in inner)}
    return {(each, at) for each, at in seams if 0 < at < shape[each]}


def _within_slice(value: SSAValue, levels: int) -> Seams | None:
    """The seams of a slice, or None for a computed tensor, whose kernel writes it in place."""
    op, shape = value.owner, _shape(value)
    if isinstance(op, ge.Neg):
        op = op.operands[0].owner
    if not isinstance(op, ge.StridedSlice):
        return None
    runs = ge.StridedSlice.selection(op.node(), _shape(op.operands[0])).runs
    if not same_shape(tuple(run.length for run in runs), shape):
        return set()
    seams = Seams()
    for axis, at in _seams_of(op.operands[0], levels - 1):
        run = runs[axis]
        if is_static(run) and run.step == 1 and run.start < at < run.start + run.length:
            seams.add((axis, at - run.start))
    return seams
