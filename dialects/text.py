"""Reading and writing IR."""

import io
import re
from bisect import bisect_right
from importlib import import_module

from xdsl.context import Context
from xdsl.dialects import builtin, func, scf, tensor
from xdsl.ir import Attribute, Operation
from xdsl.irdl import IRDLOperation, OptionalDef, VerificationContext
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError

from msir.dialects import ge, loop, plugins, pyfront
from msir.dialects.diagnostics import Position, hint, register_source
from msir.dialects.literals import dense_text
from msir.dialects.locations import locate, location_at
from msir.dialects.spellings import MlirParser, with_dims_in_dictionary
from msir.dialects.verifier import InvalidIR, verify

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|//.*')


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


class ExactPrinter(Printer):
    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, builtin.DenseIntOrFPElementsAttr):
            self.print_string(dense_text(attribute))
        elif self.print_generic_format:
            super().print_attribute(with_dims_in_dictionary(attribute))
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


class _LocatingParser(MlirParser):
    def __init__(self, context: Context, text: str, file: str) -> None:
        self._file = file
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

    def _check_properties(self, op: IRDLOperation, start: int) -> None:
        """The generic form can leave out or mistype what the verifiers of nested ops rely on."""
        for name, definition in op.get_irdl_definition().properties.items():
            if name in op.properties:
                definition.constr.verify(op.properties[name], VerificationContext())
            elif not isinstance(definition, OptionalDef):
                self.raise_error(f"{op.name} needs its property '{name}'", start)

    def parse_operation(self) -> Operation:
        start = self.pos
        op = super().parse_operation()
        if isinstance(op, IRDLOperation):
            self._check_properties(op, start)
        if isinstance(op.location, builtin.UnknownLoc):
            op.location = location_at(self.position(start))
        return op
