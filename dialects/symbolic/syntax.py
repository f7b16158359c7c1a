"""Extents in IR: in types, in attributes, and in the declaration of a function's symbols."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Attribute, Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from msir.dialects.symbolic.dims import Dim, env_of, extent, polynomial_of, resolved
from msir.dialects.symbolic.environment import ShapeEnv, comparison_text
from msir.dialects.symbolic.facts import Origin, Symbol
from msir.dialects.symbolic.polynomials import Polynomial, applied, polynomial, symbol

_DIVISION = "floordiv"
"""In IR, `//` starts a comment."""

_WORDS = {">=": "at_least", "<=": "at_most"}
"""The generic form spells these out, since MLIR needs the brackets of an attribute to balance."""

_LARGEST_NUMBER = 1 << 63
_LARGEST_HINT = 1 << 48

_ENVS: dict[int, ShapeEnv] = {}
"""The symbols of each text that is being read, by the `id` of its parser."""


def _env(parser: AttrParser) -> ShapeEnv:
    if id(parser) not in _ENVS:
        _ENVS[id(parser)] = ShapeEnv()
        weakref.finalize(parser, _ENVS.pop, id(parser), None)
    return _ENVS[id(parser)]


def extent_text(value: int) -> str:
    return polynomial_of(value).text(_DIVISION)


def parse_optional_factor(parser: AttrParser) -> int | None:
    """A number, a symbol, a function or an expression in parentheses."""
    found = _optional_factor(parser)
    return None if found is None else extent(found, _env(parser))


def parse_extent(parser: AttrParser) -> int:
    return extent(_sum(parser), _env(parser))


def parse_extents(parser: AttrParser) -> tuple[int, ...]:
    square = AttrParser.Delimiter.SQUARE
    return tuple(parser.parse_comma_separated_list(square, lambda: parse_extent(parser)))


def extents_text(values: Sequence[int]) -> str:
    return f"[{', '.join(map(extent_text, values))}]"


def _sum(parser: AttrParser) -> Polynomial:
    total = -_product(parser) if parser.parse_optional_punctuation("-") else _product(parser)
    while True:
        if parser.parse_optional_punctuation("+"):
            total += _product(parser)
        elif parser.parse_optional_punctuation("-"):
            total -= _product(parser)
        else:
            return total


def _product(parser: AttrParser) -> Polynomial:
    def factor() -> Polynomial:
        return parser.expect(lambda: _optional_factor(parser), "expected an extent")

    total = factor()
    while True:
        if parser.parse_optional_punctuation("*"):
            total *= factor()
        elif parser.parse_optional_keyword(_DIVISION):
            if not (divisor := factor()).terms:
                parser.raise_error("an extent cannot be divided by 0")
            total //= divisor
        else:
            return total


def _optional_factor(parser: AttrParser) -> Polynomial | None:
    if (number := parser.parse_optional_integer(False, False)) is not None:
        if number > _LARGEST_NUMBER:
            parser.raise_error(f"{number} is too large for an extent")
        return polynomial(number)
    if parser.parse_optional_punctuation("("):
        inner = _sum(parser)
        parser.parse_punctuation(")")
        return inner
    name = parser.parse_optional_identifier()
    if name in ("min", "max"):
        with parser.in_parens():
            first, _, second = _sum(parser), parser.parse_punctuation(","), _sum(parser)
        return applied(name, first, second)
    if name is not None and name not in _env(parser).facts.symbols:
        _env(parser).declare(Symbol(), name)
    return None if name is None else symbol(name)


class Extents:
    """A tuple of extents that compares by form, so that comparing types records no guard."""

    def __init__(self, values: Sequence[int]) -> None:
        self.values = tuple(values)

    def _key(self) -> object:
        return env_of(self.values), *map(polynomial_of, self.values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Extents) and self._key() == other._key()

    def __hash__(self) -> int:
        """A substitution may change the form, but not the length."""
        return len(self.values)

    def __repr__(self) -> str:
        return extents_text(self.values)


@irdl_attr_definition
class DimsAttr(Data[Extents]):
    """`tensor<?x?x768xf32, #ge.dims<[b, s + 1]>>` gives the extent of each `?` of a type."""

    name = "ge.dims"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Extents:
        with parser.in_angle_brackets():
            return Extents(parse_extents(parser))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class ExtentAttr(Data[Extents]):
    """`#ge.extent<2 * s>` stands where an attribute has an integer."""

    name = "ge.extent"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Extents:
        with parser.in_angle_brackets():
            return Extents([parse_extent(parser)])

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{extent_text(self.data.values[0])}>")


def extent_attribute(value: int) -> Attribute:
    value = resolved(value)
    return ExtentAttr(Extents([value])) if type(value) is Dim else IntegerAttr(value, i64)


@irdl_attr_definition
class SymbolsAttr(Data[ShapeEnv]):
    """`#ge.symbols<[b from 2 hint 8, s to 512, n to b * s data] where [s >= b, s <> 7]>`

    It gives each symbol's range and hint, its origin unless that is an argument, and the guards.
    """

    name = "ge.symbols"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> ShapeEnv:
        env = _env(parser)

        def each(parse: Callable[[AttrParser, ShapeEnv], None]) -> None:
            parser.parse_comma_separated_list(
                AttrParser.Delimiter.SQUARE, lambda: parse(parser, env)
            )

        with parser.in_angle_brackets():
            each(_parse_symbol)
            if parser.parse_optional_keyword("where"):
                each(_parse_guard)
        return env

    def print_parameter(self, printer: Printer) -> None:
        facts = self.data.facts
        symbols = [_symbol_text(*entry) for entry in facts.symbols.items()]
        guards = [comparison_text(p, ">=", _DIVISION) for p in facts.nonnegative]
        guards += [comparison_text(p, "<>", _DIVISION) for p in facts.nonzero]
        where = f" where [{', '.join(guards)}]" if guards else ""
        for relation, word in _WORDS.items() if printer.print_generic_format else ():
            where = where.replace(relation, word)
        printer.print_string(f"<[{', '.join(symbols)}]{where}>")


def _symbol_text(name: str, entry: Symbol) -> str:
    words = [name, *[f"from {entry.least}"] * bool(entry.least)]
    words += [f"to {entry.greatest.text(_DIVISION)}"] if entry.greatest else []
    words += [f"hint {entry.hint}"] * (entry.hint is not None)
    return " ".join(words + [entry.origin.value] * (entry.origin is not Origin.ARGUMENT))


def _parse_symbol(parser: AttrParser, env: ShapeEnv) -> None:
    name = parser.parse_identifier()
    least = parser.parse_integer(False, False) if parser.parse_optional_keyword("from") else 0
    greatest = _sum(parser) if parser.parse_optional_keyword("to") else None
    hint = parser.parse_integer(False, False) if parser.parse_optional_keyword("hint") else None
    origin = next((o for o in Origin if parser.parse_optional_keyword(o.value)), Origin.ARGUMENT)
    if max(least, hint or 0) > _LARGEST_HINT:
        parser.raise_error(f"'{name}' is larger than any axis can be")
    if origin is Origin.DATA and greatest is None:
        parser.raise_error(f"'{name}' comes from data, so it needs an upper bound")
    others = env.facts.symbols
    if any(name in p.symbols() for p in (greatest, *(s.greatest for s in others.values())) if p):
        parser.raise_error(f"'{name}' must be declared before a bound names it")
    others.pop(name, None)
    env.facts.declare(name, Symbol(least, greatest, hint, origin))


def _parse_guard(parser: AttrParser, env: ShapeEnv) -> None:
    left = _sum(parser)
    if word := parser.parse_optional_keyword_in(_WORDS.values()):
        return env.facts.assume((left - _sum(parser)) * (1 if word == _WORDS[">="] else -1))
    is_greater = parser.parse_optional_punctuation(">") or not parser.parse_punctuation("<")
    if not is_greater and parser.parse_optional_punctuation(">"):
        env.facts.assume_nonzero(left - _sum(parser))
    else:
        parser.parse_punctuation("=")
        env.facts.assume((left - _sum(parser)) * (1 if is_greater else -1))
