"""The single type of `pyfront`, and the custom syntax that all its ops share."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import ArrayAttr, LocationAttr, StringAttr
from xdsl.ir import (
    Attribute,
    Block,
    Operation,
    ParametrizedAttribute,
    Region,
    SSAValue,
    TypeAttribute,
)
from xdsl.irdl import irdl_attr_definition, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator
from xdsl.utils.exceptions import VerifyException

from msir.dialects.operands import OpClass, parse_operand


@irdl_attr_definition
class ObjectType(ParametrizedAttribute, TypeAttribute):
    name = "pyfront.object"


OBJECT = ObjectType()


class PyOp(Operation, metaclass=OpClass):
    """`%r = pyfront.name "label" (%a, %b) <key = ["text"]> region_name { ... }`

    Every value has the one type, which is left out. Every option is a list of strings.
    """

    traits = traits_def(NoTerminator())

    labelled: ClassVar[bool] = False
    arity: ClassVar[int | None] = 0
    gives_value: ClassVar[bool] = True
    region_names: ClassVar[Sequence[str]] = ()
    """A last name that ends in "*" stands for any number of regions."""
    yielding: ClassVar[bool] = False
    """Whether every region ends by yielding a value."""

    @classmethod
    def of(
        cls,
        location: LocationAttr,
        *operands: SSAValue,
        label: str | None = None,
        blocks: Sequence[Block] = (),
        **options: Sequence[str],
    ) -> Self:
        attributes: dict[str, Attribute] = {
            key: ArrayAttr(map(StringAttr, texts)) for key, texts in options.items() if texts
        }
        if label is not None:
            attributes["label"] = StringAttr(label)
        return cls.create(
            operands=operands,
            result_types=[OBJECT] * cls.gives_value,
            attributes=attributes,
            regions=[Region(block) for block in blocks],
            location=location,
        )

    @property
    def result(self) -> SSAValue:
        return self.results[0]

    @cached_property
    def label(self) -> str:
        label = self.attributes["label"]
        assert isinstance(label, StringAttr)
        return label.data

    @property
    def blocks(self) -> list[Block]:
        return [region.block for region in self.regions]

    def option(self, key: str) -> list[str]:
        texts: Any = self.attributes.get(key)
        return [text.data for text in texts.data] if texts is not None else []

    def verify_(self) -> None:
        def require(condition: object, message: str) -> None:
            if not condition:
                raise VerifyException(f"{self.name} {message}")

        label = self.attributes.get("label")
        require(
            isinstance(label, StringAttr) == self.labelled,
            f"{'needs a' if self.labelled else 'takes no'} label",
        )
        require(self.arity in (None, len(self.operands)), f"takes {self.arity} operand(s)")
        require(list(self.result_types) == [OBJECT] * self.gives_value, "has the wrong results")
        require(set(self.operand_types) <= {OBJECT}, "takes only Python objects")
        for key, value in self.attributes.items():
            texts = isinstance(value, ArrayAttr) and all(
                isinstance(text, StringAttr) for text in value.data
            )
            require(texts or key == "label", f"needs a list of strings for '{key}'")
        fixed = [name for name in self.region_names if not name.endswith("*")]
        spare = len(self.regions) - len(fixed)
        require(
            spare == 0 or (spare > 0 and len(fixed) < len(self.region_names)),
            f"has the regions {list(self.region_names)}",
        )
        for region in self.regions:
            require(
                len(region.blocks) == 1 and not region.block.args,
                "takes regions of one plain block",
            )
            last = region.block.last_op
            require(
                not self.yielding or (last and last.name == "pyfront.yield"),
                "needs regions that end in pyfront.yield",
            )
        if problem := self.problem():
            require(False, problem)

    def problem(self) -> str | None:
        """Return the op's own verification error, as the rest of a sentence about the op."""
        return None

    @classmethod
    def _region_name(cls, position: int) -> str:
        return cls.region_names[min(position, len(cls.region_names) - 1)].rstrip("*")

    def print(self, printer: Printer) -> None:
        if self.labelled:
            printer.print_string(" ")
            printer.print_string_literal(self.label)
        if self.operands:
            printer.print_string(" " if self.labelled else "")
            printer.print_operands(self.operands)
        if options := [key for key in self.attributes if key != "label"]:

            def print_option(key: str) -> None:
                printer.print_string(f"{key} = ")
                printer.print_attribute(self.attributes[key])

            with printer.delimited(" <", ">"):
                printer.print_list(options, print_option)
        for position, region in enumerate(self.regions):
            printer.print_string(f" {self._region_name(position)} ")
            printer.print_region(region, print_entry_block_args=False, print_empty_block=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_option() -> tuple[str, Attribute]:
            key = parser.parse_identifier()
            parser.parse_punctuation("=")
            texts = parser.parse_comma_separated_list(
                Parser.Delimiter.SQUARE, parser.parse_str_literal
            )
            return key, ArrayAttr(map(StringAttr, texts))

        label = {"label": StringAttr(parser.parse_str_literal())} if cls.labelled else {}
        operands = parser.parse_optional_comma_separated_list(
            Parser.Delimiter.PAREN, lambda: parse_operand(parser)
        )
        options = parser.parse_optional_comma_separated_list(Parser.Delimiter.ANGLE, parse_option)
        regions: list[Region] = []
        while cls.region_names and parser.parse_optional_keyword(cls._region_name(len(regions))):
            regions.append(parser.parse_region())
            if not regions[-1].blocks:
                regions[-1].add_block(Block())
        return cls.create(
            operands=operands or (),
            result_types=[OBJECT] * cls.gives_value,
            attributes=dict(options or ()) | label,
            regions=regions,
        )
