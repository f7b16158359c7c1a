"""What the ops of `loop` share: their plain syntax, and attributes that are cheap to make."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import MemRefType, StringAttr
from xdsl.ir import Attribute, Data, Operation, SSAValue
from xdsl.irdl import irdl_attr_definition, traits_def
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from msir.dialects.dtypes import UNKNOWN_EXTENT, Spec, spec_of
from msir.dialects.operands import OpClass, parse_operand
from msir.dialects.symbolic.syntax import extents_text, parse_extents


@irdl_attr_definition
class Numbers(Data[tuple[int, ...]]):
    """`#loop.numbers<[1, 2]>`. Only the generic form shows it."""

    name = "loop.numbers"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[int, ...]:
        with parser.in_angle_brackets():
            return parse_extents(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{extents_text(self.data)}>")


def require(condition: object, message: str) -> None:
    if not condition:
        raise VerifyException(message)


def buffer_spec(value: SSAValue) -> Spec:
    require(isinstance(value.type, MemRefType), "expected a buffer")
    spec = spec_of(value.type)
    require(UNKNOWN_EXTENT not in spec.shape, "a buffer needs a number or a symbol for each extent")
    return spec


class LoopOp(Operation, metaclass=OpClass):
    """`%r = loop.name %a, %b {attribute = ...} : type`"""

    traits = traits_def()
    arity: ClassVar[int | None] = 0
    result_count: ClassVar[int] = 0
    region_count: ClassVar[int | None] = 0

    @classmethod
    def of(
        cls,
        operands: Sequence[SSAValue] = (),
        type: Attribute | None = None,
        **attributes: Attribute,
    ) -> Self:
        return cls.create(
            operands=operands, result_types=[type] if type else [], attributes=attributes
        )

    @property
    def result(self) -> SSAValue:
        return self.results[0]

    def numbers(self, name: str) -> tuple[int, ...]:
        attribute = self.attributes.get(name)
        return attribute.data if type(attribute) is Numbers else ()

    def string(self, name: str) -> str:
        attribute: Any = self.attributes.get(name)
        require(isinstance(attribute, StringAttr), f"{self.name} needs a string '{name}'")
        return str(attribute.data)

    def verify_(self) -> None:
        require(
            self.arity in (None, len(self.operands)), f"{self.name} takes {self.arity} operand(s)"
        )
        require(
            len(self.results) == self.result_count, f"{self.name} has {self.result_count} result(s)"
        )
        count = max(len(self.regions), 1) if self.region_count is None else self.region_count
        require(
            [len(region.blocks) for region in self.regions] == [1] * count,
            f"{self.name} has {count} region(s) of one block each",
        )
        self.check()

    def check(self) -> None:
        """The op's own rules, once its operands, results and regions are counted."""

    def print(self, printer: Printer) -> None:
        if self.operands:
            printer.print_string(" ")
            printer.print_list(self.operands, printer.print_operand)
        printer.print_op_attributes(self.attributes)
        self.print_type(printer)

    def print_type(self, printer: Printer) -> None:
        if self.results:
            printer.print_string(" : ")
            printer.print_attribute(self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = []
        if cls.arity != 0:
            operands = parser.parse_comma_separated_list(
                Parser.Delimiter.NONE, lambda: parse_operand(parser)
            )
        attributes = parser.parse_optional_attr_dict()
        return cls.of(operands, cls.parse_type(parser), **attributes)

    @classmethod
    def parse_type(cls, parser: Parser) -> Attribute | None:
        if not cls.result_count:
            return None
        parser.parse_punctuation(":")
        return parser.parse_type()
