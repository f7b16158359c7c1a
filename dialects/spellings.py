"""The spellings of MLIR that xDSL reads differently, or not at all."""

import re
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects import builtin, scf
from xdsl.ir import Attribute, Operation, TypeAttribute
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError

from msir.dialects.dtypes import spec_of
from msir.dialects.literals import dense
from msir.dialects.symbolic.syntax import DimsAttr

_LOCATION_ALIAS = re.compile(r"^(#[\w.$]+)\s*=\s*(loc\(.*)$", re.MULTILINE)
_BARE_WHILE = re.compile(r"scf\.while\s*:")
_DENSE_WITH_FLOAT_BITS = re.compile(
    r'dense\s*<(?=[^<>"]*?0[xX])[^<>"]*+>\s*:\s*tensor\s*<[\dx\s]*b?f(?:16|32|64)\b'
)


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


def with_dims_in_dictionary(type: Attribute) -> Attribute:
    """MLIR takes a dictionary as a memory space, but no attribute of a dialect that it lacks."""
    dims = _memory_space(type, DimsAttr)
    if dims is None:
        return type
    wrapped: Attribute = _in_space(type, builtin.DictionaryAttr({DimsAttr.name: dims}))
    return wrapped


class MlirParser(Parser):
    def __init__(self, context: Context, text: str, file: str) -> None:
        self._file, self._text = file, text
        self._aliases = _LOCATION_ALIAS.findall(text)
        super().__init__(context, _LOCATION_ALIAS.sub(lambda line: " " * len(line[0]), text), file)

    def parse_module(self, allow_implicit_module: bool = True) -> builtin.ModuleOp:
        """MLIR defines the aliases of locations after their uses, so those are read first."""
        for name, text in self._aliases:
            if name in self.attribute_aliases:
                raise ValueError(f"the alias {name} is defined twice")
            parser = type(self)(self.ctx, text, self._file)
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
        is_bare = _BARE_WHILE.match(self._text, self.pos)
        return self._parse_bare_while() if is_bare else super().parse_operation()
