"""Reading and writing IR."""

import io
import re
from bisect import bisect_right
from importlib import import_module
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects import builtin, func, scf, tensor
from xdsl.ir import Attribute, Operation, TypeAttribute
from xdsl.irdl import IRDLOperation, OptionalDef, VerificationContext
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError

from msir.dialects import ge, loop, plugins, pyfront
from msir.dialects.diagnostics import Position, hint, register_source
from msir.dialects.dtypes import spec_of
from msir.dialects.literals import dense, dense_text
from msir.dialects.locations import locate, location_at
from msir.dialects.symbolic.syntax import DimsAttr
from msir.dialects.verifier import InvalidIR, verify

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|//.*')
_LOCATION_ALIAS = re.compile(r"^(#[\w.$]+)\s*=\s*(loc\(.*)$", re.MULTILINE)
_BARE_WHILE = re.compile(r"scf\.while\s*:")
_DENSE_WITH_FLOAT_BITS = re.compile(
    r'dense\s*<(?=[^<>"]*?0[xX])[^<>"]*+>\s*:\s*tensor\s*<[\dx\s]*b?f(?:16|32|64)\b'
)


def new_context() -> Context:
    context = Context()
    upstream = (builtin.Builtin, func.Func, scf.Scf, tensor.Tensor)
    for dialect in (
        *upstream,
        pyfront.PYFRONT,
        ge.dialect(),
        loop.LOOP,
        *plugins.DIALECTS.values(),
    ):
        context.load_dialect(dialect)
    context.register_dialect("pdl", lambda: import_module("xdsl.dialects.pdl").PDL)
    return context


def parse(
    text: str, file: str = "<text>", context: Context | None = None, *, verified: bool = True
) -> builtin.ModuleOp:
    """Parse and verify a module. An op without a `loc(...)` gets its position in the text."""
    if file.startswith("<"):
        register_source(file, text)
    parser = _LocatingParser(context or new_context(), text, file)
    try:
        module = parser.parse_module()
    except ParseError as error:
        at = min(error.span.start, len(text.rstrip()))
        raise _invalid(error.msg, text, parser.position(at)) from None
    except RecursionError:
        raise locate(InvalidIR("nested too deeply"), [parser.position(parser.pos)]) from None
    except Exception as error:
        # xDSL raises several types of error for malformed literals and attributes, some without a
        # message.
        message = str(error) or "the literal or attribute before this is malformed"
        raise _invalid(message, text, parser.position(parser.pos)) from None
    if isinstance(module.location, builtin.UnknownLoc):
        module.location = location_at(parser.position(0))
    if verified:
        verify(module)
    return module


def _invalid(message: str, text: str, position: Position) -> InvalidIR:
    code = _STRING_OR_COMMENT.sub('""', text)
    if position.line <= text.rstrip().count("\n") or code.count("{") <= code.count("}"):
        return locate(InvalidIR(message), [position])
    # The parser's own message about a truncated token would mislead.
    error = InvalidIR("the text ends before its braces close")
    return locate(hint(error, "the file is cut short, or a '}' is missing"), [position])


def to_text(op: Operation, *, generic: bool = False, locations: bool = False) -> str:
    stream = io.StringIO()
    ExactPrinter(stream, print_generic_format=generic, print_debuginfo=locations).print_op(op)
    return stream.getvalue() + "\n"


def _memory_space(type: Attribute | None, kind: type[Attribute]) -> Any:
    """The memory space of a memref type, if it is of this kind."""
    space = type.memory_space if isinstance(type, builtin.MemRefType) else None
    return space if isinstance(space, kind) else None


def _in_space(type: Any, space: Attribute) -> Any:
    return builtin.MemRefType(type.element_type, type.shape, type.layout, space)


def _with_plain_dims(type: Any) -> Any:
    space = _memory_space(type, builtin.DictionaryAttr)
    has_dims = space is not None and [*space.data] == [DimsAttr.name]
    return _in_space(type, space.data[DimsAttr.name]) if has_dims else type


class ExactPrinter(Printer):
    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, builtin.DenseIntOrFPElementsAttr):
            self.print_string(dense_text(attribute))
        elif self.print_generic_format and _memory_space(attribute, DimsAttr):
            # MLIR takes a dictionary as a memory space, but no attribute of a dialect that it lacks.
            space = builtin.DictionaryAttr({DimsAttr.name: _memory_space(attribute, DimsAttr)})
            super().print_attribute(_in_space(attribute, space))
        else:
            super().print_attribute(attribute)

    def print_string_literal(self, string: str) -> None:
        """Print non-ASCII letters unescaped, so that they stay readable."""

        def spelt(letter: str) -> str:
            if letter.isprintable() and letter != '"':
                return "\\\\" if letter == "\\" else letter
            return "".join(f"\\{byte:02X}" for byte in letter.encode(errors="surrogatepass"))

        self.print_string(f'"{"".join(map(spelt, string))}"')

    def print_operation_type(self, op: Operation) -> None:
        """xDSL would put a location in the middle of a custom form, and not read it back."""
        if self.print_generic_format or type(op).print is Operation.print:
            super().print_operation_type(op)
        else:
            self.print_function_type(op.operand_types, op.result_types)


class _LocatingParser(Parser):
    def __init__(self, context: Context, text: str, file: str) -> None:
        self._file, self._text = file, text
        self._aliases = _LOCATION_ALIAS.findall(text)
        text = _LOCATION_ALIAS.sub(lambda line: " " * len(line[0]), text)
        self._line_starts = [0]
        for line in text.split("\n"):
            self._line_starts.append(self._line_starts[-1] + len(line) + 1)
        try:
            super().__init__(context, text, file)
        except ParseError as error:
            raise locate(InvalidIR(error.msg), [self.position(error.span.start)]) from None

    def position(self, offset: int) -> Position:
        line = bisect_right(self._line_starts, offset)
        return Position(self._file, line, offset - self._line_starts[line - 1] + 1)

    def parse_module(self, allow_implicit_module: bool = True) -> builtin.ModuleOp:
        """MLIR defines the aliases of locations after their uses, so those are read first."""
        for name, text in self._aliases:
            if name in self.attribute_aliases:
                raise ValueError(f"the alias {name} is defined twice")
            parser = _LocatingParser(self.ctx, text, self._file)
            parser.attribute_aliases = self.attribute_aliases
            try:
                self.attribute_aliases[name] = parser.parse_attribute()
            except ParseError as error:
                raise ValueError(f"{error.msg}, in the alias {name}") from None
        return super().parse_module(allow_implicit_module)

    def parse_optional_type(self) -> TypeAttribute | None:
        type: TypeAttribute | None = _with_plain_dims(super().parse_optional_type())
        return type

    def parse_optional_str_literal(self) -> str | None:
        """xDSL would parse a string with both an escape and a non-ASCII letter as bytes."""
        start = self.pos
        if (data := self.parse_optional_bytes_literal()) is None:
            return super().parse_optional_str_literal()
        try:
            return data.decode(errors="surrogatepass")
        except UnicodeDecodeError:
            self.raise_error("a string must be UTF-8", start)

    def parse_optional_attribute(self) -> Attribute | None:
        """In MLIR a hexadecimal element gives a float's bits; xDSL would read it as an integer."""
        if not _DENSE_WITH_FLOAT_BITS.match(self._text, self.pos):
            return super().parse_optional_attribute()
        start = self.pos
        self.parse_keyword("dense")
        with self.in_angle_brackets():
            elements = np.array(self._parse_float_elements(), object)
        self.parse_punctuation(":")
        shape, dtype = spec_of(self.parse_type())
        if elements.shape not in ((), shape):
            self.raise_error(f"the elements have shape {elements.shape}, not {shape}", start)
        bits = np.dtype(f"u{dtype.numpy.itemsize}")
        words = [
            np.array(number, dtype.numpy).view(bits) if isinstance(number, float) else number
            for number in elements.flat
        ]
        array = np.array(words, bits).view(dtype.numpy).reshape(elements.shape)
        return dense(np.broadcast_to(array, shape))

    def _parse_float_elements(self) -> Any:
        """Nested lists of an `int` for each bit pattern and a `float` for each decimal number."""
        if self._text.startswith("[", self.pos):
            return self.parse_comma_separated_list(
                self.Delimiter.SQUARE, self._parse_float_elements
            )
        is_bit_pattern = self._text.startswith(("0x", "0X"), self.pos)
        if self._text.startswith(("-0x", "-0X"), self.pos):
            self.raise_error("a hexadecimal float takes no sign")
        number = self.parse_number()
        return number if is_bit_pattern else float(number)

    def _check_properties(self, op: IRDLOperation, start: int) -> None:
        """The generic form can leave out or mistype what the verifiers of nested ops rely on."""
        for name, definition in op.get_irdl_definition().properties.items():
            if name in op.properties:
                definition.constr.verify(op.properties[name], VerificationContext())
            elif not isinstance(definition, OptionalDef):
                self.raise_error(f"{op.name} needs its property '{name}'", start)

    def _parse_bare_while(self) -> Operation:
        """MLIR leaves out an empty list of operands, and xDSL expects one."""
        self.parse_keyword("scf.while")
        self.parse_punctuation(":")
        type = self.parse_function_type()
        if type.inputs.data or type.outputs.data:
            self.raise_error("an scf.while without operands and results has the type () -> ()")
        before, _, after = self.parse_region(), self.parse_keyword("do"), self.parse_region()
        op = scf.WhileOp((), (), before, after)
        if attributes := self.parse_optional_attr_dict_with_keyword():
            op.attributes |= attributes.data
        op.location = self.parse_optional_location() or op.location
        return op

    def parse_operation(self) -> Operation:
        start = self.pos
        is_bare = _BARE_WHILE.match(self._text, start)
        op = self._parse_bare_while() if is_bare else super().parse_operation()
        if isinstance(op, IRDLOperation):
            self._check_properties(op, start)
        if isinstance(op.location, builtin.UnknownLoc):
            op.location = location_at(self.position(start))
        return op
