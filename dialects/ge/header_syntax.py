"""The tokens of a C++ header, and the few expressions that defaults are written in."""

import codecs
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msir.dialects.diagnostics import Position, register_source
from msir.dialects.locations import locate

_TOKEN = re.compile(
    r"""
    (?P<blank> [\s\\\ufeff]
      | //(?:\\\n|[^\n])*
      | /\*.*?\*/
      | \#(?:\\\n|//[^\n]*|/\*.*?\*/|[^\n])* )
    | (?P<unclosed> /\* )
    | (?P<string> "(?:\\.|[^"\\\n])*" )
    | (?P<number> 0[xX][0-9a-fA-F]+[uUlL]* | (?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?[fFuUlL]* )
    | (?P<word> [A-Za-z_][A-Za-z_0-9]* )
    | (?P<mark> '\\?.' | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "\n": ""}
_DEEPEST = 32


class HeaderError(ValueError):
    """A header whose prototypes cannot be read."""


class UnknownConstant(HeaderError):
    """A default that uses a name which only a C++ compiler could look up."""


class Token(NamedTuple):
    kind: str
    text: str
    position: Position

    def error(self, message: str, kind: type[HeaderError] = HeaderError) -> HeaderError:
        return locate(kind(message), [self.position])

    def __str__(self) -> str:
        return "the end of the file" if self.kind == "end" else f"'{self.text}'"


def tokens_of(path: str) -> list[Token]:
    """The tokens of a file, without comments and directives, and then one of kind "end"."""
    text = re.sub("\r\n?", "\n", _decoded(Path(path).read_bytes()))
    # Excerpts in messages must come from this decoding of the file.
    register_source(path, text)
    starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def token(kind: str, spelling: str, offset: int) -> Token:
        line = bisect_right(starts, offset)
        return Token(kind, spelling, Position(path, line, offset - starts[line - 1] + 1))

    found = []
    for match in _TOKEN.finditer(text):
        if match.lastgroup != "blank":
            found.append(token(match.lastgroup or "", match[0].replace("，", ","), match.start()))
        if match.lastgroup == "unclosed":
            raise found[-1].error("this comment is never closed")
    return [*found, token("end", "", len(text.rstrip()))]


def _decoded(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    data = data.removeprefix(codecs.BOM_UTF8)
    return "\n".join(map(_decoded_line, data.split(b"\n")))


def _decoded_line(line: bytes) -> str:
    """Decode one line, since edited files mix encodings. In GBK, a second byte can be a backslash."""
    for encoding in ("utf-8", "gb18030"):
        try:
            return line.decode(encoding)
        except UnicodeDecodeError:
            continue
    return line.decode("utf-8", errors="replace")


def string_value(token: Token) -> str:
    return re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), token.text[1:-1], flags=re.DOTALL)


def evaluate(tokens: Sequence[Token], closer: Token, constants: Mapping[str, Any]) -> Any:
    """The number, string or list that `tokens` spell. `Type()` gives an empty list, as `{}` does."""
    reader = _Expression([*tokens, closer], constants)
    value = reader.sum(0)
    if len(reader.pending) > 1:
        raise reader.pending[-1].error(f"expected the end of the default, got {reader.pending[-1]}")
    return value


class _Expression:
    def __init__(self, tokens: Sequence[Token], constants: Mapping[str, Any]) -> None:
        self.pending = list(reversed(tokens))
        self._constants = constants

    def _take(self, *marks: str) -> Token | None:
        found = len(self.pending) > 1 and self.pending[-1].text in marks
        return self.pending.pop() if found else None

    def _expect(self, mark: str) -> None:
        if not self._take(mark):
            raise self.pending[-1].error(f"expected '{mark}', got {self.pending[-1]}")

    def sum(self, depth: int) -> Any:
        value = self._product(depth)
        while sign := self._take("+", "-"):
            value = _arithmetic(sign, value, self._product(depth))
        return value

    def _product(self, depth: int) -> Any:
        value = self._factor(depth)
        while sign := self._take("*", "/"):
            value = _arithmetic(sign, value, self._factor(depth))
        return value

    def _factor(self, depth: int) -> Any:
        token = self.pending[-1]
        if depth > _DEEPEST:
            raise token.error("this default is nested too deeply")
        if self._take("+", "-"):
            times = token._replace(text="*")
            return _arithmetic(times, int(f"{token.text}1"), self._factor(depth + 1))
        if self._take("("):
            value = self.sum(depth + 1)
            self._expect(")")
            return value
        if self._take("{"):
            return self._items(depth)
        if token.kind == "number":
            return _number(self.pending.pop())
        if token.kind == "word":
            return self._named()
        if token.kind != "string":
            raise token.error(f"expected a value, got {token}")
        text = ""
        while self.pending[-1].kind == "string":
            text += string_value(self.pending.pop())
        return text

    def _items(self, depth: int) -> list[Any]:
        items = []
        while not self._take("}"):
            items.append(self.sum(depth + 1))
            if not self._take(","):
                self._expect("}")
                break
        return items

    def _named(self) -> Any:
        name = self.pending.pop()
        while self._take(":") and self._take(":") and self.pending[-1].kind == "word":
            name = self.pending.pop()
        if name.text in self._constants:
            return self._constants[name.text]
        if name.text in ("Tensor", "NamedAttrs") and self._take("("):
            self._expect(")")
            return []
        raise name.error(f"the value of {name} is unknown", UnknownConstant)


def _number(token: Token) -> int | float:
    text = token.text.lower().rstrip("ul")
    try:
        if text.startswith("0x"):
            return int(text, 16)
        if text.isdigit():
            return int(text, 8 if text.startswith("0") else 10)
        return float(text.removesuffix("f"))
    except ValueError:
        raise token.error(f"{token} is not a number") from None


def _arithmetic(sign: Token, a: Any, b: Any) -> Any:
    if not isinstance(a, int | float) or not isinstance(b, int | float):
        raise sign.error("only numbers can be computed with")
    try:
        if sign.text != "/":
            return a + b if sign.text == "+" else a - b if sign.text == "-" else a * b
        return int(a / b) if isinstance(a, int) and isinstance(b, int) else a / b
    except ArithmeticError as error:
        raise sign.error(str(error)) from None
