"""A reduction's `dot` points as one instruction of the target."""

from typing import NamedTuple

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.dialects.dtypes import DType
from msir.lowering.targets.dots import Dot, narrow_factors
from msir.lowering.targets.llvm.builder import Builder, Value
from msir.lowering.targets.target import Target


class Match(NamedTuple):
    dot: Dot
    loads: tuple[loop.Load, loop.Load]
    """In the order of the instruction's operands."""


def match_dot(op: loop.Reduce, lanes: int, target: Target) -> Match | None:
    """The instruction for `op` on `lanes` totals, if the points of each lane are adjacent in memory.

    A load is either shared by the lanes, or gives each lane the points after those of the last.
    """
    tile = next((outer for outer in op.enclosing() if outer.lanes > 1), None)
    if tile is None or (factors := narrow_factors(op)) is None:
        return None
    for load in factors:
        along, across = load.offset[op.variables[-1]], load.offset[tile.variables[-1]]
        if (type(along), type(across)) != (int, int) or along != 1 or across not in (0, op.dot):
            return None
    for dot in target.dots(32 * lanes):
        for first, second in (factors, factors[::-1]):
            is_alike = dot.size == op.dot and dot.result is loop.dtype_of(op.result)
            if is_alike and dot.takes(loop.dtype_of(first.result), loop.dtype_of(second.result)):
                return Match(dot, (first, second))
    return None


def dot_operand(b: Builder, groups: Value, stored: DType, taken: DType) -> Value:
    """An operand of an instruction, from one integer for each lane that holds the lane's points."""
    element = "bfloat" if stored is t.BF16 else f"i{stored.bits}"
    points = Value("", element, groups.lanes * 32 // taken.bits)
    points = b.let(f"bitcast {groups} to {points.type}", element, points.lanes)
    if stored is taken:
        return points
    return b.convert("sext" if stored.kind == "signed" else "zext", points, f"i{taken.bits}")


def accumulate_dot(b: Builder, dot: Dot, total: Value, first: Value, second: Value) -> Value:
    name = dot.intrinsics[32 * total.lanes]
    if dot.accumulates:
        return b.call(name, [total, first, second], total.element, total.lanes)
    return b.op("add", total, b.call(name, [first, second], total.element, total.lanes))
