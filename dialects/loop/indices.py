"""Indices. Each is a loop variable or a clamped value, so each has a known extent."""

from collections.abc import Iterable
from math import prod
from typing import Self

from xdsl.ir import BlockArgument, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from msir.dialects import dtypes as t
from msir.dialects.loop.scalars import Scalar, dtype_of
from msir.dialects.loop.schedules import INDEX, Loop
from msir.dialects.loop.syntax import Numbers, require
from msir.dialects.operands import parse_operand
from msir.dialects.symbolic import estimate, known_at_most
from msir.dialects.symbolic.syntax import (
    extent_text,
    parse_extent,
)

__all__ = ["Clamp", "extent_of", "likely_extent", "likely_points", "points"]


class Clamp(Scalar):
    """`loop.clamp %value to 10 : index` is the index from 0 to 9 that is nearest to an i64."""

    name = "loop.clamp"
    arity = 1

    @property
    def extent(self) -> int:
        return next(iter(self.numbers("extent")), 0)

    def check(self) -> None:
        require(
            dtype_of(self.operands[0]) is t.I64 and self.result.type == INDEX,
            "loop.clamp turns an i64 into an index",
        )
        require(not known_at_most(self.extent, 0), "loop.clamp needs a positive extent")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.operands[0])
        printer.print_string(f" to {extent_text(self.extent)}")
        self.print_type(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parse_operand(parser)
        parser.parse_keyword("to")
        extent = Numbers((parse_extent(parser),))
        return cls.of([value], cls.parse_type(parser), extent=extent)


def extent_of(index: SSAValue) -> int:
    """One more than the largest value that an index takes."""
    if isinstance(index, BlockArgument) and isinstance(owner := index.block.parent_op(), Loop):
        return owner.extents[index.index]
    if isinstance(index.owner, Clamp):
        return index.owner.extent
    raise TypeError("an index must be a loop variable or the result of loop.clamp")


def points(variables: Iterable[SSAValue]) -> int:
    return prod(map(extent_of, variables))


def likely_extent(index: SSAValue) -> int:
    """As `extent_of`, for costs and thresholds."""
    return estimate(extent_of(index))


def likely_points(variables: Iterable[SSAValue]) -> int:
    return prod(map(likely_extent, variables))


def points_inside(op: Loop) -> int:
    """About how often the body of `op` is reached in one pass over its kernel."""
    return prod(likely_points(outer.variables) for outer in (op, *op.enclosing()))
