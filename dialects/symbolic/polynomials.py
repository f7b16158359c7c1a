"""Integer polynomials over symbols, `floordiv`, `min` and `max`, in a canonical form."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from math import gcd, prod
from typing import Any, NamedTuple

Functions = Mapping[str, Callable[[Any, Any], Any]]

_EXACT: Functions = {
    # A divisor can only be 0 in the shape of a value that is never computed.
    "floordiv": lambda a, b: a // b if b else 0,
    "min": min,
    "max": max,
}
_AVERAGED: Functions = {**_EXACT, "floordiv": lambda a, b: max((a - (b - 1) / 2) / (b or 1), 0)}


class Atom(NamedTuple):
    """A symbol, or one of the three functions of two polynomials. Inner atoms sort first."""

    depth: int
    name: str
    operands: tuple[Polynomial, ...] = ()


Monomial = tuple[Atom, ...]
"""A product of atoms, from the greatest."""


class Polynomial:
    """Immutable. Its terms are sorted from the highest degree, so the constant is the last."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: Iterable[tuple[Monomial, int]] = ()) -> None:
        totals: dict[Monomial, int] = {}
        for monomial, coefficient in terms:
            totals[monomial] = totals.get(monomial, 0) + coefficient
        kept = (term for term in totals.items() if term[1])
        self.terms = tuple(sorted(kept, key=lambda term: (len(term[0]), term[0]), reverse=True))
        self._hash = hash(self.terms)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __lt__(self, other: Polynomial) -> bool:
        """An arbitrary total order, for sorting."""
        return self.terms < other.terms

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return _sum(self, polynomial(other))

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        return _product(self, polynomial(other))

    def __neg__(self) -> Polynomial:
        return self * -1

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + -other

    def __floordiv__(self, other: Polynomial | int) -> Polynomial:
        divisor = polynomial(other)
        if divisor.is_constant:
            return _floor_quotient(self, divisor.constant)
        return self.exact_quotient(divisor) or applied("floordiv", self, divisor)

    def __repr__(self) -> str:
        return self.text()

    @property
    def is_constant(self) -> bool:
        return not self.terms or not self.terms[0][0]

    @property
    def constant(self) -> int:
        return self.terms[-1][1] if self.terms and not self.terms[-1][0] else 0

    def atoms(self) -> set[Atom]:
        return {atom for monomial, _ in self.terms for atom in monomial}

    def nested_atoms(self) -> Iterator[Atom]:
        for atom in sorted(self.atoms()):
            for operand in atom.operands:
                yield from operand.nested_atoms()
            yield atom

    def symbols(self) -> list[str]:
        return [*dict.fromkeys(atom.name for atom in self.nested_atoms() if not atom.operands)]

    def split(self, atom: Atom) -> tuple[Polynomial, Polynomial]:
        """`factor` and `rest`, for which this is `factor * atom + rest` and `rest` lacks `atom`."""
        having = ((_without(m, (atom,)), c) for m, c in self.terms if atom in m)
        return Polynomial(having), Polynomial(term for term in self.terms if atom not in term[0])

    def exact_quotient(self, divisor: Polynomial) -> Polynomial | None:
        """The result of long division, if it leaves no remainder."""
        (leading, factor), rest, quotient = divisor.terms[0], self, ZERO
        while rest.terms:
            monomial, coefficient = rest.terms[0]
            remaining = _without(monomial, leading)
            if coefficient % factor or len(remaining) != len(monomial) - len(leading):
                return None
            term = Polynomial([(remaining, coefficient // factor)])
            rest, quotient = rest - term * divisor, quotient + term
        return quotient

    def evaluate(self, values: Mapping[str, int], functions: Functions = _EXACT) -> int:
        def value(atom: Atom) -> Any:
            if not atom.operands:
                return values[atom.name]
            return functions[atom.name](*(p.evaluate(values, functions) for p in atom.operands))

        return sum(c * prod(map(value, monomial)) for monomial, c in self.terms)

    def near(self, values: Mapping[str, int]) -> int:
        """The mean value near these, where a remainder such as `n % 64` is 32, whatever `n` is."""
        return round(self.evaluate(values, _AVERAGED))

    def substitute(self, replacements: Mapping[Atom, Polynomial]) -> Polynomial:
        def replaced(atom: Atom) -> Polynomial:
            if atom.operands:
                a, b = (operand.substitute(replacements) for operand in atom.operands)
                if (a, b) != atom.operands:
                    new = a // b if atom.name == "floordiv" else applied(atom.name, a, b)
                    return new.substitute(replacements)
            found = replacements.get(atom)
            return of_atom(atom) if found is None else found.substitute(replacements)

        total = ZERO
        for monomial, coefficient in self.terms:
            term = polynomial(coefficient)
            for atom in monomial:
                term *= replaced(atom)
            total += term
        return total

    def renamed(self, names: Mapping[str, str]) -> Polynomial:
        """No new name may be an old one."""
        return self.substitute({_atom(a): symbol(b) for a, b in names.items()}) if names else self

    def text(self, division: str = "//", name: Callable[[str], str] = str) -> str:
        """Python source, or IR with `floordiv` as the division."""

        def factor(atom: Atom, is_alone: bool) -> str:
            if not atom.operands:
                return name(atom.name)
            a, b = (operand.text(division, name) for operand in atom.operands)
            if atom.name != "floordiv":
                return f"{atom.name}({a}, {b})"
            text = f"{parenthesised(a)} {division} {parenthesised(b)}"
            return text if is_alone else f"({text})"

        parts = []
        for monomial, c in self.terms:
            numbers = [str(abs(c))] * (abs(c) != 1 or not monomial)
            factors = (factor(atom, len(monomial) == c == 1) for atom in reversed(monomial))
            parts.append(f"{'-' if c < 0 else '+'} {' * '.join([*numbers, *factors])}")
        text = " ".join(parts).removeprefix("+ ") or "0"
        return f"-{text[2:]}" if text.startswith("-") else text

    def to_json(self) -> Any:
        def plain(atom: Atom) -> Any:
            return [atom.name, *(operand.to_json() for operand in atom.operands)]

        return [[c, *map(plain, monomial)] for monomial, c in self.terms]

    @classmethod
    def from_json(cls, terms: Any) -> Polynomial:
        def atom(name: str, *operands: Any) -> Atom:
            return _atom(name, *map(cls.from_json, operands))

        return cls((tuple(atom(*fields) for fields in atoms), c) for c, *atoms in terms)


ZERO = Polynomial()


def parenthesised(text: str) -> str:
    return text if text.replace("_", "").isalnum() else f"({text})"


def polynomial(value: Polynomial | int) -> Polynomial:
    return value if isinstance(value, Polynomial) else _constant(value)


@lru_cache(maxsize=1024)
def _constant(value: int) -> Polynomial:
    return Polynomial([((), operator.index(value))])


def _atom(name: str, *operands: Polynomial) -> Atom:
    depths = (atom.depth for operand in operands for atom in operand.atoms())
    return Atom(max(depths, default=0) + bool(operands), name, operands)


def of_atom(atom: Atom) -> Polynomial:
    return Polynomial([((atom,), 1)])


def symbol(name: str) -> Polynomial:
    return of_atom(_atom(name))


def applied(function: str, a: Polynomial, b: Polynomial) -> Polynomial:
    if function == "floordiv":
        return of_atom(_atom(function, a, b))
    if (gap := a - b).is_constant:
        return a if (gap.constant < 0) == (function == "min") else b
    return of_atom(_atom(function, *sorted((a, b), reverse=True)))


def _without(monomial: Monomial, factors: Monomial) -> Monomial:
    rest = list(monomial)
    for atom in factors:
        if atom in rest:
            rest.remove(atom)
    return tuple(rest)


@lru_cache(maxsize=1 << 14)
def _sum(a: Polynomial, b: Polynomial) -> Polynomial:
    return Polynomial(a.terms + b.terms)


@lru_cache(maxsize=1 << 14)
def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    return Polynomial(
        (tuple(sorted(m + n, reverse=True)), c * d) for m, c in a.terms for n, d in b.terms
    )


@lru_cache(maxsize=1 << 12)
def _floor_quotient(p: Polynomial, divisor: int) -> Polynomial:
    """The usual spellings of one quotient, such as `-(-n // 2)` and `(n + 1) // 2`, meet here."""
    if divisor <= 0:
        return _floor_quotient(-p, -divisor) if divisor else ZERO
    inexact = [c for monomial, c in p.terms if monomial and c % divisor]
    if inexact and inexact[0] < 0:
        return -_floor_quotient(-p + (divisor - 1), divisor)
    whole = Polynomial((monomial, c // divisor) for monomial, c in p.terms)
    rest = p - whole * divisor
    if not inexact:
        return whole
    if (common := gcd(divisor, *inexact)) > 1:
        reduced = Polynomial((monomial, c // common) for monomial, c in rest.terms)
        return whole + _floor_quotient(reduced, divisor // common)
    for monomial, c in rest.terms:
        if c == len(monomial) == 1 and monomial[0].name == "floordiv" and monomial[0].operands:
            inner, first = monomial[0].operands
            if first.is_constant:
                # (a // m + b) // n is (a + m * b) // (m * n).
                merged = inner + (rest - of_atom(monomial[0])) * first
                return whole + _floor_quotient(merged, first.constant * divisor)
    return whole + applied("floordiv", rest, polynomial(divisor))
