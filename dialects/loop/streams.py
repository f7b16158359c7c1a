"""Kernels that may run at the same time."""

from itertools import combinations
from typing import Self

from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator

from msir.dialects.loop.effects import effects_of
from msir.dialects.loop.nests import Parallel
from msir.dialects.loop.syntax import LoopOp, require

__all__ = ["Streams"]


class Streams(LoopOp):
    """`loop.streams { ... }, { ... }`. Each region is kernels that one thread runs in order.

    No region writes a buffer that another one uses, so they may run side by side.
    """

    name = "loop.streams"
    traits = traits_def(NoTerminator())
    region_count = None

    def check(self) -> None:
        blocks = [region.block for region in self.regions]
        require(
            not any(block.args for block in blocks)
            and all(isinstance(op, Parallel) for block in blocks for op in block.ops),
            "loop.streams holds only loop.parallel",
        )
        require(
            not any(a.conflicts(b) for a, b in combinations(map(effects_of, blocks), 2)),
            "a stream writes a buffer that another one uses",
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.regions, lambda r: printer.print_region(r, print_empty_block=False))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        regions = parser.parse_comma_separated_list(Parser.Delimiter.NONE, parser.parse_region)
        return cls.create(regions=regions)
