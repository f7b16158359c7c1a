"""Loads, stores and other ops with subscripts. The verifier proves every access to be in bounds."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from operator import mul
from typing import Self

from xdsl.ir import Attribute, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from msir.dialects import dtypes as t
from msir.dialects.dtypes import spec_of
from msir.dialects.loop.indices import Clamp, extent_of
from msir.dialects.loop.linear import Linear, strides_of
from msir.dialects.loop.overlap import Footprint
from msir.dialects.loop.scalars import dtype_of
from msir.dialects.loop.schedules import Loop
from msir.dialects.loop.syntax import LoopOp, Numbers, buffer_spec, require
from msir.dialects.operands import parse_operand
from msir.dialects.symbolic import proved_at_most
from msir.dialects.symbolic.syntax import (
    extent_text,
    parse_optional_factor,
)

__all__ = ["Access", "Index", "Load", "Store", "Subscripted"]


def _encoded(subscripts: Sequence[Linear]) -> tuple[list[SSAValue], Numbers]:
    """The indices, and a row for each subscript: the factor of each index, then the constant."""
    indices, numbers = [*{index: None for row in subscripts for index in row.terms}], list[int]()
    for row in subscripts:
        numbers += [*map(row.terms.get, indices, repeat(0)), row.constant]
    return indices, Numbers(tuple(numbers))


def _linear(indices: Sequence[SSAValue], row: Sequence[int]) -> Linear:
    terms: dict[SSAValue, int] = {}
    for index, factor in zip(indices, row):
        if type(factor) is not int or factor:
            terms[index] = terms[index] + factor if index in terms else factor
    return Linear(terms, row[len(indices)])


class Subscripted(LoopOp):
    """An op that ends in `[2 * %i + 1, %j]`. Its indices follow its `leading` operands."""

    arity = None
    leading = 0

    @classmethod
    def at(
        cls,
        operands: Sequence[SSAValue],
        subscripts: Sequence[Linear],
        type: Attribute | None = None,
    ) -> Self:
        indices, rows = _encoded(subscripts)
        return cls.of([*operands, *indices], type, subscripts=rows)

    @property
    def subscripts(self) -> Sequence[Linear]:
        rows, indices = self.numbers("subscripts"), self._indices()
        width = len(indices) + 1
        return [_linear(indices, rows[at : at + width]) for at in range(0, len(rows), width)]

    @subscripts.setter
    def subscripts(self, subscripts: Sequence[Linear]) -> None:
        indices, self.attributes["subscripts"] = _encoded(subscripts)
        self.operands = [*self.operands[: self.leading], *indices]

    def _indices(self) -> list[SSAValue]:
        return [*self.operands][self.leading :]

    def check(self) -> None:
        require(len(self.operands) >= self.leading, f"{self.name} lacks an operand")
        for index in self.operands[self.leading :]:
            extent_of(index)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands[: self.leading][::-1], printer.print_operand)
        # Only the printer knows the names, so the text has each index's position between bars.
        indices = [*self.operands]
        rows = (row.text(lambda x: f"|{indices.index(x)}|", extent_text) for row in self.subscripts)
        for at, part in enumerate(f"[{', '.join(rows)}]".split("|")):
            if at % 2:
                printer.print_operand(indices[int(part)])
            else:
                printer.print_string(part)
        self.print_type(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def term() -> Linear:
            factor = parser.parse_optional_integer()
            if factor is None and (factor := parse_optional_factor(parser)) is None:
                return Linear.of(parse_operand(parser))
            if parser.parse_optional_punctuation("*"):
                return Linear({parse_operand(parser): factor})
            return Linear(constant=factor)

        def subscript() -> Linear:
            total = term() * -1 if parser.parse_optional_punctuation("-") else term()
            while True:
                if parser.parse_optional_punctuation("+"):
                    total += term()
                elif parser.parse_optional_punctuation("-"):
                    total += term() * -1
                else:
                    return total

        operands: list[SSAValue] = []
        for position in range(cls.leading):
            if position:
                parser.parse_punctuation(",")
            operands.insert(0, parse_operand(parser))
        subscripts = parser.parse_comma_separated_list(Parser.Delimiter.SQUARE, subscript)
        return cls.at(operands, subscripts, cls.parse_type(parser))


class Index(Subscripted):
    """`loop.index [4 * %i + %j] : i64` is an index as a number."""

    name = "loop.index"
    result_count = 1

    def check(self) -> None:
        super().check()
        require(
            len(self.subscripts) == 1 and dtype_of(self.result) is t.I64, "loop.index gives one i64"
        )


@lru_cache(maxsize=4096)
def _flattened(rows: tuple[int, ...], width: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sum(map(mul, rows[column::width], strides_of(shape))) for column in range(width))


class Access(Subscripted):
    @property
    def buffer(self) -> SSAValue:
        return self.operands[0]

    @property
    def is_computed(self) -> bool:
        """Whether a subscript depends on data."""
        return any(isinstance(index.owner, Clamp) for index in self.operands[self.leading :])

    @property
    def offset(self) -> Linear:
        """The position in the buffer, in elements."""
        indices, shape = self._indices(), spec_of(self.buffer.type).shape
        return _linear(indices, _flattened(self.numbers("subscripts"), len(indices) + 1, shape))

    def footprint(self) -> Footprint:
        parent = self.parent_op()
        loops = (parent, *parent.enclosing()) if isinstance(parent, Loop) else ()
        indices = [*(v for loop in loops for v in loop.variables), *self.operands[self.leading :]]
        return Footprint(self.offset, {index: extent_of(index) for index in indices})

    def check(self) -> None:
        super().check()
        shape, dtype = buffer_spec(self.buffer)
        element = self.results[0] if self.results else self.operands[1]
        require(
            dtype_of(element) is dtype, f"{self.name} of {element.type} on a buffer of {dtype.mlir}"
        )
        require(len(self.subscripts) == len(shape), f"{self.name} needs {len(shape)} subscript(s)")
        parent = self.parent_op()
        loops = (parent, *parent.enclosing()) if isinstance(parent, Loop) else ()
        if any(0 in loop.extents for loop in loops):
            return
        for axis, (subscript, extent) in enumerate(zip(self.subscripts, shape)):
            least, greatest = subscript.bounds(extent_of)
            require(
                proved_at_most(0, least) and proved_at_most(greatest + 1, extent),
                f"subscript {axis} runs from {least} to {greatest}, outside an extent of {extent}",
            )


class Load(Access):
    """`%x = loop.load %buffer[%i, %j] : f32`. Outside a nest it reads the condition of `scf`."""

    name = "loop.load"
    leading = 1
    result_count = 1


class Store(Access):
    """`loop.store %x, %buffer[%i, %j]`"""

    name = "loop.store"
    leading = 2

    def check(self) -> None:
        super().check()
        require(isinstance(self.parent_op(), Loop), "loop.store must be inside loop.parallel")
