"""Communication between processes, on buffers."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from xdsl.dialects.builtin import IntegerAttr, StringAttr, i64
from xdsl.ir import SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from msir.dialects.loop.syntax import LoopOp, buffer_spec, require
from msir.dialects.operands import parse_operand

__all__ = ["Collective"]

_ONE_TO_ONE = ("all_reduce", "reduce", "all_gather", "reduce_scatter", "all_to_all", "send")
_BUFFERS: dict[str, tuple[int | None, int | None]] = dict.fromkeys(_ONE_TO_ONE, (1, 1)) | {
    "receive": (None, 1),
    "barrier": (0, 0),
    "broadcast": (None, None),
    "start": (None, 0),
    "finish": (0, None),
}
"""How many buffers each kind reads and writes, where that is fixed."""
_FIELDS = {"kind": str, "group": str, "reduction": str, "peer": int, "tag": int}


class Collective(LoopOp):
    """`loop.collective (%x) -> (%y) {kind = "all_reduce", group = "...", reduction = "sum"}`

    The host runs it, with the meaning of the `ge` operator of that kind.
    """

    name = "loop.collective"
    arity = None

    @classmethod
    def between(
        cls, sources: Sequence[SSAValue], targets: Sequence[SSAValue], request: Mapping[str, Any]
    ) -> Self:
        attributes = {
            name: StringAttr(value) if isinstance(value, str) else IntegerAttr(value, i64)
            for name, value in (dict(request) | {"sources": len(sources)}).items()
        }
        return cls.of([*sources, *targets], None, **attributes)

    def _field(self, name: str) -> Any:
        attribute = self.attributes.get(name)
        if isinstance(attribute, IntegerAttr):
            return attribute.value.data
        return attribute.data if isinstance(attribute, StringAttr) else None

    @property
    def source_count(self) -> int:
        return int(self._field("sources"))

    @property
    def request(self) -> dict[str, Any]:
        return {name: self._field(name) for name in _FIELDS if name in self.attributes}

    def check(self) -> None:
        kind, count = self.string("kind"), self._field("sources")
        self.string("group")
        require(kind in _BUFFERS, f"there is no collective '{kind}'")
        for name, value in self.request.items():
            require(type(value) is _FIELDS[name], f"'{name}' is no {_FIELDS[name].__name__}")
        specs = [*map(buffer_spec, self.operands)]
        require(type(count) is int and 0 <= count <= len(specs), "'sources' counts some operands")
        found = count, len(specs) - count
        require(
            all(wanted in (None, n) for wanted, n in zip(_BUFFERS[kind], found)),
            f"'{kind}' cannot read {found[0]} buffer(s) and write {found[1]}",
        )
        if kind in ("all_reduce", "reduce", "all_to_all", "broadcast"):
            require(specs[:count] == specs[count:], f"'{kind}' writes the types that it reads")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operands(self.operands[: self.source_count])
        printer.print_string(" -> ")
        printer.print_operands(self.operands[self.source_count :])
        printer.print_op_attributes(self.attributes, reserved_attr_names=("sources",))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def buffers() -> list[SSAValue]:
            return parser.parse_comma_separated_list(
                Parser.Delimiter.PAREN, lambda: parse_operand(parser)
            )

        sources = buffers()
        parser.parse_punctuation("->")
        operands, count = [*sources, *buffers()], IntegerAttr(len(sources), i64)
        return cls.of(operands, None, **parser.parse_optional_attr_dict() | {"sources": count})
