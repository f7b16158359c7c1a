"""Index arithmetic: sums of variables whose coefficients are extents."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate
from operator import mul
from typing import Any

from msir.dialects.symbolic import Dim, estimate, identical, maximum, minimum
from msir.dialects.symbolic.polynomials import parenthesised


class Linear:
    """`constant + sum(coefficient * variable)`. A variable is any hashable object."""

    __slots__ = ("constant", "terms")

    def __init__(self, terms: Mapping[Any, int] | None = None, constant: int = 0) -> None:
        self.terms = {variable: factor for variable, factor in (terms or {}).items() if factor}
        self.constant = constant

    @classmethod
    def of(cls, variable: Any) -> Linear:
        return cls({variable: 1})

    @classmethod
    def total(cls, parts: Iterable[Linear]) -> Linear:
        return sum(parts, cls())

    def __add__(self, other: Linear | int) -> Linear:
        if isinstance(other, int):
            return Linear(self.terms, self.constant + other)
        terms = dict(self.terms)
        for variable, factor in other.terms.items():
            terms[variable] = terms.get(variable, 0) + factor
        return Linear(terms, self.constant + other.constant)

    def __mul__(self, factor: int) -> Linear:
        return Linear({v: c * factor for v, c in self.terms.items()}, self.constant * factor)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Linear) and (self.terms, self.constant) == (
            other.terms,
            other.constant,
        )

    def __hash__(self) -> int:
        return hash((frozenset(self.terms.items()), self.constant))

    def __getitem__(self, variable: Any) -> int:
        return self.terms.get(variable, 0)

    def substitute(self, replacements: Mapping[Any, Linear]) -> Linear:
        kept = {v: c for v, c in self.terms.items() if v not in replacements}
        replaced = (replacements[v] * c for v, c in self.terms.items() if v in replacements)
        return sum(replaced, Linear(kept, self.constant))

    def bounds(self, extent: Callable[[Any], int]) -> tuple[int, int]:
        """The least and the greatest value, as each variable runs from 0 up to its extent.

        No extent may be 0.
        """
        least = greatest = self.constant
        for variable, factor in self.terms.items():
            last = extent(variable) - 1
            least, greatest = (
                least + minimum(factor, 0) * last,
                greatest + maximum(factor, 0) * last,
            )
        return least, greatest

    def estimated(self) -> Linear:
        """With numbers for symbols, as cost models take it."""
        terms = {variable: estimate(factor) for variable, factor in self.terms.items()}
        return Linear(terms, estimate(self.constant))

    def text(self, name: Callable[[Any], str], spell: Callable[[int], str] = str) -> str:
        def signed(number: int, variable: str = "") -> str:
            if type(number) is Dim:
                sign, factor = "+", parenthesised(spell(number))
            else:
                sign, factor = "-" if number < 0 else "+", str(abs(number))
            product = variable if factor == "1" else f"{factor} * {variable}"
            return f"{sign} {product if variable else factor}"

        parts = [signed(factor, name(variable)) for variable, factor in self.terms.items()]
        if self.constant or not parts:
            parts.append(signed(self.constant))
        return " ".join(parts).removeprefix("+ ")


def strides_of(shape: Iterable[int]) -> list[int]:
    """How many elements lie between neighbours along each axis of a row-major array."""
    extents = tuple(shape)
    return [*accumulate(extents[:0:-1], mul, initial=1)][::-1] if extents else []


def flat_index(subscripts: Iterable[Linear], shape: Iterable[int]) -> Linear:
    terms: dict[Any, int] = {}
    constant = 0
    for index, stride in zip(subscripts, strides_of(shape)):
        for variable, factor in index.terms.items():
            step = stride if identical(factor, 1) else factor * stride
            terms[variable] = terms[variable] + step if variable in terms else step
        if not identical(index.constant, 0):
            constant += index.constant * stride
    return Linear(terms, constant)
