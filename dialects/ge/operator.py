"""The base class of all `ge` operators, with their shared syntax and verifier."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
from xdsl.dialects import builtin, func
from xdsl.dialects.builtin import DenseArrayBase, DictionaryAttr, StringAttr
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Array, Spec, spec_of, tensor_type
from msir.dialects.ge.attributes import Kind, decode, encode, print_bare
from msir.dialects.ge.checks import check_formats, check_results, check_sources
from msir.dialects.ge.node import BaseNode, nearest
from msir.dialects.ge.prototype import Attr, Port, Prototype
from msir.dialects.ge.shapes import extent_array
from msir.dialects.literals import array_of
from msir.dialects.operands import OpClass, parse_operand
from msir.dialects.symbolic import is_static

OPERATORS: dict[str, type[Operator]] = {}
WITH_SUBGRAPHS: dict[str, type[Operator]] = {}
"""The operators with subgraphs, which exist in the builder only."""
BUILDER_ONLY: dict[str, type[Operator]] = {}
"""The other built-in operators that IR never has."""

_SEGMENTS = "operandSegmentSizes"
_FORMATS = "formats"


class Operator(Operation, Prototype, metaclass=OpClass):
    """`%y = ge.Name(port = %x, dynamic = [%a, %b]) {attribute = 1} : tensor<2xf32>`

    A subclass declares its prototype, and `infer`, a rule (see `Node.call`) from the Specs of
    its inputs to those of its results. The messages of `infer` continue a sentence that begins
    with the operator's name.
    """

    traits = traits_def(Pure())
    has_plain_ports: ClassVar[bool] = False
    """Whether each input port takes exactly one operand."""

    def __init_subclass__(cls) -> None:
        if "inputs" not in vars(cls) and "outputs" not in vars(cls):
            return
        cls.name = f"ge.{cls.__name__}"
        widened = cls.agree or [port.name for port in cls.inputs if not port.static][:1]
        cls.accepted = {
            port.name: port.dtypes | cls.also if port.name in widened else port.dtypes
            for port in cls.inputs
        }
        cls.groups = {port.name: port.symbol for port in cls.inputs if port.symbol}
        cls.groups = {**cls.groups, **dict.fromkeys(cls.agree, "agree")}
        cls.has_plain_ports = all(port.kind == "required" for port in cls.inputs)
        cls.in_place = {port.name for port in cls.inputs} & {port.name for port in cls.outputs}
        registry = WITH_SUBGRAPHS if cls.subgraphs else OPERATORS
        (BUILDER_ONLY if cls.is_builder_only else registry)[cls.__name__] = cls

    @classmethod
    def from_node(
        cls, node: Node, ports: Sequence[Sequence[SSAValue]], results: Sequence[Spec]
    ) -> Self:
        """An op with the attributes of `node`, and the operands of each port in `ports`."""
        attributes = {
            attr.name: encoded
            for attr in cls.attrs
            if (encoded := _unless_default(attr, node.attrs[attr.name])) is not None
        }
        if node.formats:
            formats = {port: StringAttr(format) for port, format in node.formats.items()}
            attributes[_FORMATS] = DictionaryAttr(formats)
        return cls._from_ports(ports, attributes, [tensor_type(spec) for spec in results])

    @classmethod
    def _from_ports(
        cls,
        ports: Sequence[Sequence[SSAValue]],
        attributes: Mapping[str, Attribute],
        types: Sequence[Attribute],
    ) -> Self:
        ambiguous = not cls.has_plain_ports and sum(p.kind != "required" for p in cls.inputs) > 1
        return cls.create(
            operands=[value for values in ports for value in values],
            result_types=types,
            attributes=attributes,
            properties={_SEGMENTS: DenseArrayBase.from_list(builtin.i32, [*map(len, ports)])}
            if ambiguous
            else {},
        )

    def ports(self) -> list[tuple[Port, Sequence[SSAValue]]]:
        """The operands, grouped by input port."""
        operands = list(self.operands)
        if self._has_one_operand_per_port(len(operands)):
            return [(port, [value]) for port, value in zip(self.inputs, operands)]
        segments = self.properties.get(_SEGMENTS, self.attributes.get(_SEGMENTS))
        sizes = [int(port.kind == "required") for port in self.inputs]
        if segments is not None:
            sizes = list(decode(segments))
        elif 0 in sizes and len(operands) > sum(sizes):
            for index, port in enumerate(self.inputs):
                if port.kind != "required":
                    spare = len(operands) - sum(sizes)
                    sizes[index] = spare if port.kind == "dynamic" else min(spare, 1)
        if (
            len(sizes) != len(self.inputs)
            or sum(sizes) != len(operands)
            or min(sizes, default=0) < 0
        ):
            names = ", ".join(port.name for port in self.inputs)
            raise VerifyException(f"{self.name} takes ({names}), got {len(operands)} operands")
        grouped: list[tuple[Port, Sequence[SSAValue]]] = []
        for port, size in zip(self.inputs, sizes):
            if size > 1 and port.kind != "dynamic":
                raise VerifyException(f"{self.name} takes one value for '{port.name}'")
            grouped.append((port, operands[:size]))
            del operands[:size]
        return grouped

    def _has_one_operand_per_port(self, count: int) -> bool:
        has_segments = _SEGMENTS in self.properties or _SEGMENTS in self.attributes
        return self.has_plain_ports and count == len(self.inputs) and not has_segments

    def _written_attributes(self) -> dict[str, Attribute]:
        written = self.properties | self.attributes
        written.pop(_SEGMENTS, None)
        return written

    def node(self) -> Node:
        """This op as a node of SSA values. Its static inputs must be constants."""
        node = self.unresolved_node()
        for port in self.inputs:
            if port.static and (value := node.inputs[port.name]) is not None:
                if (array := static_array(value)) is None:
                    message = f"{type(self).__name__} needs a constant for '{port.name}'"
                    raise refusal(TypeError(f"{message}, which decides the shape of its result"))
                node.inputs[port.name] = self.static_value(array, spec_of(value.type).dtype)
        return node

    def typed_node(self) -> Node:
        """This op as a node of Specs. A static input that is no constant is its Spec too."""
        node = self.unresolved_node().map(lambda value: spec_of(value.type))
        for port in self.inputs:
            if port.static and (value := node.inputs[port.name]) is not None:
                array, spec = static_array(value), spec_of(value.type)
                if array is None or (self.keeps_static_arrays and array.dtype == object):
                    node.inputs[port.name] = spec
                else:
                    node.inputs[port.name] = self.static_value(array)
        return node

    def unresolved_node(self) -> Node:
        """This op as a node of SSA values, its static inputs included."""
        inputs: list[Any] = [*self.operands]
        if not self._has_one_operand_per_port(len(inputs)):
            inputs = [
                tuple(values) if port.kind == "dynamic" else next(iter(values), None)
                for port, values in self.ports()
            ]
        written = self._written_attributes()
        formats = written.pop(_FORMATS, None)
        if formats is not None and not isinstance(formats, DictionaryAttr):
            raise VerifyException(f'{self.name}: formats are written {{port = "NCHW"}}')
        return Node.of(
            type(self),
            inputs,
            {name: decode(value) for name, value in written.items()},
            {port: decode(format) for port, format in formats.data.items()} if formats else None,
        )

    def verify_(self) -> None:
        name = type(self).__name__
        if self.regions or not all(
            isinstance(type, builtin.TensorType)
            for type in (*self.operand_types, *self.result_types)
        ):
            raise VerifyException(f"{name} takes and gives ranked tensors, and has no regions")
        node = self.typed_node()
        check_formats(node)
        check_sources(type(self), self.ports())
        if name == "Data":
            self._check_argument(node.attrs["index"])
        check_results(node, [spec_of(type) for type in self.result_types])

    def _check_argument(self, index: int) -> None:
        (x,) = self.operands
        if not isinstance(x, BlockArgument) or not isinstance(x.block.parent_op(), func.FuncOp):
            raise VerifyException("Data needs an argument of the function for 'x'")
        if index >= 0 and x.index != index:
            raise VerifyException(f"Data has index = {index}, but its 'x' is argument {x.index}")

    def print(self, printer: Printer) -> None:
        def print_port(wired: tuple[Port, Sequence[SSAValue]]) -> None:
            port, values = wired
            printer.print_string(f"{port.name} = ")
            if port.kind == "dynamic":
                with printer.in_square_brackets():
                    printer.print_list(values, printer.print_operand)
            else:
                printer.print_operand(values[0])

        def print_attribute(entry: tuple[str, Attribute]) -> None:
            printer.print_string(f"{entry[0]} = ")
            print_bare(printer, entry[1])

        with printer.in_parens():
            printer.print_list([wired for wired in self.ports() if wired[1]], print_port)
        if written := self._written_attributes():
            with printer.delimited(" {", "}"):
                printer.print_list(written.items(), print_attribute)
        if self.results:
            printer.print_string(" : ")
            printer.print_list(self.result_types, printer.print_attribute)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        ports = {port.name: port for port in cls.inputs}
        wired: dict[str, Sequence[SSAValue]] = {}

        def parse_port() -> None:
            start = parser.pos
            name = parser.parse_identifier()
            if name not in ports:
                known = ", ".join(ports) or "none"
                message = f"has no input '{name}'; it has {known}{nearest(name, ports)}"
                parser.raise_error(f"{cls.__name__} {message}", start)
            if name in wired:
                parser.raise_error(f"input '{name}' is wired twice", start)
            parser.parse_punctuation("=")
            if ports[name].kind == "dynamic":
                wired[name] = parser.parse_comma_separated_list(
                    Parser.Delimiter.SQUARE, lambda: parse_operand(parser)
                )
            else:
                wired[name] = [parse_operand(parser)]

        start = parser.pos
        parser.parse_comma_separated_list(Parser.Delimiter.PAREN, parse_port)
        for port in cls.inputs:
            if port.kind == "required" and port.name not in wired:
                parser.raise_error(f"{cls.__name__} needs its input '{port.name}'", start)
        attributes = parser.parse_optional_attr_dict()
        for attr in cls.attrs:
            if attr.kind in (Kind.FLOAT, Kind.LIST_FLOAT) and attr.name in attributes:
                # The verifier reports a value of another kind.
                with suppress(TypeError):
                    value = attr.kind.normalise(decode(attributes[attr.name]))
                    attributes[attr.name] = encode(value)
        types = []
        if parser.parse_optional_punctuation(":"):
            types = parser.parse_comma_separated_list(Parser.Delimiter.NONE, parser.parse_type)
        return cls._from_ports([wired.get(name, ()) for name in ports], attributes, types)


class Node(BaseNode[Operator]):
    """A node of an operator of the dialect, which is what every rule is called on."""

    __slots__ = ()


def constant_value(value: SSAValue) -> Array | None:
    """The array that `value` holds, if a Const gives it."""
    op = value.owner
    if isinstance(op, Operation) and op.name == "ge.Const":
        attribute = op.attributes.get("value", op.properties.get("value"))
        return np.zeros(0, np.float32) if attribute is None else array_of(attribute)
    return None


def dims_value(value: SSAValue) -> Array | None:
    """The extents that `value` holds, if a Dims gives it."""
    op = value.owner
    if isinstance(op, Operation) and op.name == "ge.Dims":
        return extent_array(decode(op.attributes["values"])).reshape(spec_of(value.type).shape)
    return None


def static_array(value: SSAValue) -> Array | None:
    """What a static port accepts: the value of a Const or of a Dims."""
    array = constant_value(value)
    return dims_value(value) if array is None else array


def _unless_default(attr: Attr, value: Any) -> Attribute | None:
    if value is attr.default:
        return None
    if not attr.kind.is_plain or not is_static(value if type(value) is tuple else (value,)):
        return encode(value)
    return None if repr(value) == repr(attr.default) else _encode(value, repr(value))


@lru_cache(maxsize=4096)
def _encode(value: Any, _spelling: str) -> Attribute:
    """The spelling keeps apart values that compare equal, such as 1, 1.0 and True."""
    return encode(value)
