"""Interval analysis of integer tensors, which proves indices to be in range."""

from collections.abc import Sequence
from functools import cache

from xdsl.ir import SSAValue

from msir.dialects import ge
from msir.dialects.dtypes import I64, DType
from msir.dialects.symbolic import estimate, identical, is_static, known_at_most, maximum, minimum
from msir.lowering.ge_passes.peephole import made_by, spec

Range = tuple[int, int]
"""The least and the greatest value that an element may have. They may be symbolic."""

_DEEPEST = 24
_SELECTING = (ge.Reshape, ge.BroadcastTo, ge.Transpose, ge.StridedSlice, ge.GatherNd, ge.RunningMax)
"""Operators whose elements are all among those of their first operand."""
_LARGEST_SIZE = 1 << 48
"""A symbolic bound whose estimate is below this is made of sizes alone, and cannot overflow."""


def range_of(value: SSAValue) -> Range:
    @cache
    def find(value: SSAValue, depth: int) -> Range:
        op, dtype = value.owner, spec(value).dtype
        if isinstance(op, ge.Operator) and depth < _DEEPEST:
            operands = op.operands[1:] if isinstance(op, ge.SelectV2) else op.node().operands
            are_integers = all(spec(x).dtype.is_integer for x in operands)
            found = _of_source(op) or (
                _of_result(op, [find(x, depth + 1) for x in operands]) if are_integers else None
            )
            if found and _fits(found, dtype):
                return found
        least, greatest = dtype.limits
        return int(least), int(greatest)

    return find(value, 0)


def columns_of(indices: SSAValue) -> Sequence[SSAValue] | None:
    """The tensors that were stacked into rows of indices, each with a last extent of 1."""
    joined = made_by(indices, "ConcatV2")
    columns = joined.inputs["x"] if joined else [indices]
    is_stack = len(columns) == spec(indices).shape[-1]
    return columns if is_stack and all(identical(spec(x).shape[-1], 1) for x in columns) else None


def _fits(found: Range, dtype: DType) -> bool:
    if is_static(found):
        return bool(dtype.limits[0] <= found[0] and found[1] <= dtype.limits[1])
    return dtype is I64 and all(abs(estimate(bound)) < _LARGEST_SIZE for bound in found)


def _of_source(op: ge.Operator) -> Range | None:
    (value, *_) = op.results
    match op:
        case ge.Const() if spec(value).size:
            array = op.node().attrs["value"]
            return int(array.min()), int(array.max())
        case ge.Dims() if len(values := op.node().attrs["values"]) == 1:
            return values[0], values[0]
        case ge.Iota():
            return 0, spec(value).size - 1
        case ge.TopKOrder():
            return 0, spec(op.operands[0]).shape[-1] - 1
    return None


def _of_result(op: ge.Operator, operands: list[Range]) -> Range | None:
    if isinstance(op, (*_SELECTING, ge.Cast)):
        return operands[0]
    if len(operands) != 2:
        return None
    (a, b), (c, d) = operands
    match op:
        case ge.Add():
            return a + c, b + d
        case ge.Sub():
            return a - d, b - c
        case ge.Mul() if known_at_most(0, a) and known_at_most(0, c):
            return a * c, b * d
        case ge.FloorMod() if known_at_most(1, c):
            return 0, d - 1
        case ge.SelectV2():
            return minimum(a, c), maximum(b, d)
        case ge.Minimum():
            return minimum(a, c), minimum(b, d)
        case ge.Maximum():
            return maximum(a, c), maximum(b, d)
    return None
