"""The hint that memory will be needed soon."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, BlockArgument, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from msir.dialects.loop.linear import Linear
from msir.dialects.loop.schedules import Loop
from msir.dialects.loop.subscripts import Subscripted
from msir.dialects.loop.syntax import Numbers, buffer_spec, require

__all__ = ["Prefetch"]


class Prefetch(Subscripted):
    """`loop.prefetch %buffer[64 * %k + 512] level 1` hints that an element will be needed soon.

    The subscript is an offset in elements, and may lie outside the buffer, since a prefetch cannot
    fault. With two subscripts, `[start, progress] shift 2` means `start + (progress >> 2)`.
    An iteration fetches once, for its first point. With `lines` it fetches from there on one
    element for each of its lanes, by cache lines. With `lanes` it fetches the element of each lane
    at its last unrolled point.
    """

    name = "loop.prefetch"
    leading = 1

    @classmethod
    def into(
        cls,
        level: int,
        buffer: SSAValue,
        subscripts: Sequence[Linear],
        shift: int = 0,
        cover: str = "point",
    ) -> Self:
        op = cls.at([buffer], subscripts)
        op.attributes.update(_prefetch_options(level, shift, cover))
        return op

    @property
    def buffer(self) -> SSAValue:
        return self.operands[0]

    @property
    def level(self) -> int:
        return next(iter(self.numbers("level")), 0)

    @property
    def shift(self) -> int:
        return next(iter(self.numbers("shift")), 0)

    @property
    def cover(self) -> str:
        return self.string("cover")

    def check(self) -> None:
        super().check()
        buffer_spec(self.buffer)
        parent, count = self.parent_op(), len(self.subscripts)
        require(isinstance(parent, Loop), "loop.prefetch must be inside loop.parallel")
        assert isinstance(parent, Loop)
        require(
            all(isinstance(index, BlockArgument) for index in self.operands[1:]),
            "loop.prefetch takes only loop variables as indices",
        )
        require(self.level in (1, 2), "loop.prefetch fetches into level 1 or 2")
        require(
            (count == 1 and not self.shift) or (count == 2 and 0 <= self.shift < 64),
            "loop.prefetch takes one subscript, or two and a shift from 0 to 63",
        )
        require(
            self.cover == "point"
            or (self.cover in ("lines", "lanes") and count == 1 and parent.lanes > 1),
            "a prefetch of lines or lanes takes one subscript, directly in a loop with lanes",
        )

    def print(self, printer: Printer) -> None:
        super().print(printer)
        if self.shift:
            printer.print_string(f" shift {self.shift}")
        printer.print_string(f" level {self.level}")
        if self.cover != "point":
            printer.print_string(f" {self.cover}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        place = super().parse(parser)
        shift = parser.parse_integer() if parser.parse_optional_keyword("shift") else 0
        parser.parse_keyword("level")
        level = parser.parse_integer()
        cover = parser.parse_optional_keyword("lines") or parser.parse_optional_keyword("lanes")
        place.attributes.update(_prefetch_options(level, shift, cover or "point"))
        return place


def _prefetch_options(level: int, shift: int, cover: str) -> dict[str, Attribute]:
    return {"level": Numbers((level,)), "shift": Numbers((shift,)), "cover": StringAttr(cover)}
