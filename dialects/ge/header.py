"""Parsing the REG_OP prototypes of a CANN header into the JSON data of `descriptions`."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msir.dialects import dtypes as t
from msir.dialects.diagnostics import closest
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.descriptions import FAMILIES, Description, attribute_value, in_order
from msir.dialects.ge.formats import FORMAT_CODES
from msir.dialects.ge.header_syntax import (
    Token,
    UnknownConstant,
    evaluate,
    string_value,
    tokens_of,
)

_BEGIN, _END = "REG_OP", "OP_END_FACTORY_REG"
_PORTS = {
    "INPUT": ("inputs", "required"),
    "OPTIONAL_INPUT": ("inputs", "optional"),
    "DYNAMIC_INPUT": ("inputs", "dynamic"),
    "OUTPUT": ("outputs", "required"),
    "DYNAMIC_OUTPUT": ("outputs", "dynamic"),
}
_SUBGRAPHS = {"GRAPH": "required", "DYNAMIC_GRAPH": "dynamic"}
_CLAUSES = (*_PORTS, *_SUBGRAPHS, "ATTR", "REQUIRED_ATTR", "DATATYPE", _END)
_WRAPPERS = ("ge", "TensorType", "TesnorType", "ListTensorType", "Promote")
_MISSPELT = {
    "DT_FLOAT32": "DT_FLOAT",
    "DT_BFLOAT16": "DT_BF16",
    "DT_FLOAT64": "DT_DOUBLE",
    "DT_B16": "DT_BF16",
    "DT_HALF": "DT_FLOAT16",
    "DT_FP16": "DT_FLOAT16",
    "DT_FP32": "DT_FLOAT",
    "DT_FP8_E4M3FN": "DT_FLOAT8_E4M3FN",
    "DT_FP8_E5M2": "DT_FLOAT8_E5M2",
    "DT_COMPLEXT64": "DT_COMPLEX64",
    "DA_INT4": "DT_INT4",
    "DT_RESOURSE": "DT_RESOURCE",
    "DI_UINT16": "DT_UINT16",
    "float16": "DT_FLOAT16",
    "float32": "DT_FLOAT",
    "int8": "DT_INT8",
    "int32": "DT_INT32",
    "BOOL": "DT_BOOL",
    "REALNUMBERTYPE": "RealNumberType",
}
_CONSTANTS = {
    "true": True,
    "false": False,
    "UNKNOWN_RANK": [-2],
    "UNKNOWN_SHAPE": [-1],
    "UNKNOWN_DIM": -1,
    **{name: dtype.code for name, dtype in t.BY_GE_NAME.items()},
    **{f"FORMAT_{name}": code for name, code in FORMAT_CODES.items()},
}


class HeaderWarning(UserWarning):
    """A mistake in a header that the parser has recovered from."""


class _Clause(NamedTuple):
    """`KEYWORD(name, rest)`"""

    keyword: Token
    name: Token
    rest: Sequence[Token]
    closer: Token


@dataclass
class _Types:
    """The type constraint of a port or of a DATATYPE clause."""

    names: list[str] = field(default_factory=list)
    symbols: list[Token] = field(default_factory=list)
    promotes: bool = False
    is_list: bool = False


def read_header(path: str) -> list[Description]:
    """A description of each REG_OP in the file. `HeaderError` gives the first fault."""
    return list(_Reader(path).prototypes())


class _Reader:
    def __init__(self, path: str) -> None:
        self._path = path
        self._pending = tokens_of(path)[::-1]
        self._warned: set[str] = set()

    def prototypes(self) -> Iterator[Description]:
        while (token := self._pending[-1]).kind != "end":
            if token.text == _BEGIN:
                yield self._prototype()
            elif token.text == _END:
                raise token.error(f"{_END} has no {_BEGIN} before it")
            else:
                self._pending.pop()

    def _warn(self, token: Token, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn_explicit(message, HeaderWarning, self._path, token.position.line)

    def _clause(self) -> _Clause:
        """Parse one clause. Only parentheses are sure to balance, as no compiler checks a port's
        type list.
        """
        keyword = self._pending.pop()
        if self._pending[-1].text != "(":
            raise self._pending[-1].error(f"expected '(' after {keyword}, got {self._pending[-1]}")
        opener = self._pending.pop()
        inside, depth = [], 1
        while depth:
            token = self._pending.pop()
            if token.kind == "end" or token.text in (_BEGIN, _END):
                raise opener.error(f"this parenthesis of {keyword.text} is never closed")
            depth += (token.text == "(") - (token.text == ")")
            inside.append(token)
        name, *rest = inside
        if name.kind != "word":
            raise name.error(f"{keyword.text} needs a name first, got {name}")
        if keyword.text in (_BEGIN, _END, *_SUBGRAPHS):
            if len(rest) > 1:
                raise rest[0].error(f"{keyword.text} takes a name only, got {rest[0]}")
        elif rest[0].text != "," or len(rest) < 3:
            raise rest[0].error(f"{keyword.text} needs a comma and a type after {name}")
        return _Clause(keyword, name, rest[1:-1], rest[-1])

    def _clauses(self, operator: Token) -> Iterator[_Clause]:
        while True:
            if (dot := self._pending.pop()).text != ".":
                raise dot.error(f"expected a clause or .{_END}({operator.text}), got {dot}")
            if (keyword := self._pending[-1]).text not in _CLAUSES:
                raise keyword.error(f"{keyword} is no clause{_nearest(keyword, _CLAUSES)}")
            clause = self._clause()
            if keyword.text == _END:
                break
            yield clause
        if clause.name.text != operator.text:
            raise clause.name.error(f"{_BEGIN}({operator.text}) ends with the name {clause.name}")

    def _prototype(self) -> Description:
        operator = self._clause().name
        clauses = list(self._clauses(operator))
        symbols = {c.name.text: self._types(c) for c in clauses if c.keyword.text == "DATATYPE"}
        sections: dict[str, list[Description]] = {"inputs": [], "outputs": [], "attrs": []}
        for clause in clauses:
            keyword, name = clause.keyword.text, clause.name.text
            entry: Description
            if keyword in _PORTS:
                section, kind = _PORTS[keyword]
                entry = {"kind": kind, **self._port_types(self._types(clause), symbols)}
            elif keyword in _SUBGRAPHS:
                section, entry = "subgraphs", {"kind": _SUBGRAPHS[keyword]}
            elif keyword == "DATATYPE":
                continue
            else:
                section, entry = "attrs", self._attribute(clause)
            if any(other["name"] == name for other in sections.setdefault(section, [])):
                raise clause.name.error(f"{operator.text} has '{name}' twice in its {section}")
            sections[section].append({"name": name, **entry})
        return {"name": operator.text, **sections, "file": self._path}

    def _types(self, clause: _Clause) -> _Types:
        words = [token.text for token in clause.rest]
        types = _Types(promotes="Promote" in words, is_list="ListTensorType" in words)
        for token in clause.rest:
            if token.kind == "string":
                types.symbols.append(token)
            elif token.text in t.BY_GE_NAME or token.text in FAMILIES:
                types.names.append(token.text)
            elif token.text in _MISSPELT:
                self._warn(token, f"{token} is no dtype; it is read as {_MISSPELT[token.text]}")
                types.names.append(_MISSPELT[token.text])
            elif token.text in _CLAUSES:
                raise token.error(f"{clause.keyword.text} lacks a ')' before this {token.text}")
            elif token.kind == "word" and token.text not in _WRAPPERS:
                self._warn(token, f"{token} is no dtype, and is left out")
        return types

    def _port_types(self, types: _Types, symbols: dict[str, _Types]) -> Description:
        more: Description = {}
        if len(types.symbols) == 1 and not types.promotes and not types.names:
            symbol = string_value(types.symbols[0])
            declared = symbols.get(symbol, _Types())
            if declared.promotes:
                types = declared
            elif not declared.is_list:
                more["symbol"] = symbol
        if types.promotes:
            more["promote"] = [string_value(token) for token in types.symbols]
        names = list(types.names)
        for token in types.symbols:
            if string_value(token) not in symbols:
                self._warn(token, f"no DATATYPE declares {token.text}; it is read as ALL")
            names += symbols.get(string_value(token), _Types(["ALL"])).names
        return {"dtypes": in_order(names), **more}

    def _attribute(self, clause: _Clause) -> Description:
        written, *default = clause.rest
        kinds = [kind.value for kind in Kind]
        if written.text not in kinds:
            raise written.error(f"{written} is no kind of attribute{_nearest(written, kinds)}")
        required = {"type": written.text, "required": True}
        if clause.keyword.text == "REQUIRED_ATTR":
            if default:
                raise default[0].error("REQUIRED_ATTR takes no default")
            return required
        if len(default) < 2 or default[0].text != ",":
            raise written.error(f"ATTR needs a default for {clause.name}; or use REQUIRED_ATTR")
        try:
            value = evaluate(default[1:], clause.closer, _CONSTANTS)
        except UnknownConstant as error:
            self._warn(default[1], f"{error}, so the attribute {clause.name} must be set")
            return required
        try:
            converted = _converted(Kind(written.text), value)
            attribute_value(Kind(written.text), converted)
        except (TypeError, ValueError, OverflowError) as error:
            raise default[1].error(f"the default of {clause.name} is wrong: {error}") from None
        return {"type": written.text, "default": converted}


def _converted(kind: Kind, value: Any) -> Any:
    """Apply C++'s implicit conversion of `value` to an attribute of this kind."""
    if kind.item and isinstance(value, list):
        return [_converted(kind.item, item) for item in value]
    if isinstance(value, list) and len(value) == 1:
        return _converted(kind, value[0])
    if isinstance(value, int | float) or value == []:
        number = value or 0
        match kind:
            case Kind.INT:
                return int(number)
            case Kind.FLOAT:
                return float(value if isinstance(value, float) else number)
            case Kind.BOOL:
                return bool(number)
            case Kind.TYPE if isinstance(number, int):
                return t.from_code(number).ge_name
    if kind in (Kind.STRING, Kind.ASCEND_STRING) and (isinstance(value, str) or value == []):
        return value or ""
    if value == [] and kind in (Kind.TENSOR, Kind.NAMED_ATTRS):
        return None if kind is Kind.TENSOR else {}
    raise TypeError(f"{value!r} is not of kind {kind.value}")


def _nearest(token: Token, known: Sequence[str]) -> str:
    return "".join(f"; the nearest is {name}" for name in closest(token.text, known))
