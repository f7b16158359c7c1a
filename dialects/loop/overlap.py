"""Whether two accesses reach one element: a linear Diophantine equation with bounded unknowns."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from math import gcd
from typing import Any, NamedTuple

from msir.dialects.loop.linear import Linear
from msir.dialects.symbolic import Origin, env_of, evaluate

Term = tuple[int, int, int]
"""A coefficient, and the least and the greatest value of its unknown."""

_MOST_STEPS = 100_000


class Footprint(NamedTuple):
    """The elements that one access reaches."""

    offset: Linear
    extents: Mapping[Any, int]
    """Of each index in scope, whether or not the offset has it."""

    def numbers(self) -> list[int]:
        return [self.offset.constant, *self.offset.terms.values(), *self.extents.values()]

    def at(self, sizes: Mapping[str, int]) -> "Footprint":
        terms = {index: evaluate(factor, sizes) for index, factor in self.offset.terms.items()}
        extents = {index: evaluate(extent, sizes) for index, extent in self.extents.items()}
        return Footprint(Linear(terms, evaluate(self.offset.constant, sizes)), extents)


def sample_sizes(numbers: Iterable[int]) -> Iterator[dict[str, int]]:
    """Values of the symbols that meet every range and guard: at the hints, small, and large."""
    if (env := env_of(numbers)) is None:
        yield {}
        return
    facts = env.facts
    for factor, extra in (1, 0), (0, 2), (1009, 0):
        sizes = {name: facts[name] for name in facts.symbols}
        for name, symbol in facts.symbols.items():
            size = max(factor * facts[name] + extra, symbol.least, 1)
            sizes[name] = min(size, symbol.greatest.evaluate(sizes)) if symbol.greatest else size
        try:
            is_possible = env.violation(sizes) is None and all(
                (symbol := facts.symbols[name]).least <= sizes[name]
                and (not symbol.greatest or sizes[name] <= symbol.greatest.evaluate(sizes))
                for name in env.named(Origin.DATA)
            )
        except ZeroDivisionError:
            continue
        if is_possible:
            yield sizes


def collide(
    first: Footprint, second: Footprint, axes: Sequence[tuple[Any, Any]], shared: Container[Any]
) -> bool:
    """Whether static accesses reach one element from different points.

    `axes` pairs the variables that number the two points. A `shared` index has one value for both
    accesses, and any other is free in each. A search that takes too long answers True.
    """
    if min((*first.extents.values(), *second.extents.values()), default=1) < 1:
        return False
    a, b, paired = first.offset, second.offset, {index for pair in axes for index in pair}
    both = {**first.extents, **second.extents}
    terms = [(a[v] - b[v], 0, n - 1) for v, n in both.items() if v in shared]
    for sign, (offset, extents) in (1, first), (-1, second):
        free = (v for v in extents if v not in shared and v not in paired)
        terms += [(sign * offset[v], 0, extents[v] - 1) for v in free]
    search, lasts = _Search(b.constant - a.constant), [first.extents[v] - 1 for v, _ in axes]
    # The points first differ on some axis, agree before it, and are free after it.
    for at, (v, w) in enumerate(axes):
        others = list(terms)
        for (x, y), last in zip(axes[at + 1 :], lasts[at + 1 :]):
            others += [(a[x], 0, last), (-b[y], 0, last)]
        for lower, higher in (a[v], -b[w]), (-b[w], a[v]):
            if search.has_ordered_pair(others, lower, higher, 0, lasts[at]):
                return True
        terms.append((a[v] - b[w], 0, lasts[at]))
    return False


class _Search:
    """Branch and bound for `sum(coefficient * unknown) == total`."""

    def __init__(self, total: int) -> None:
        self._total, self._steps = total, 0

    def has_ordered_pair(self, terms: list[Term], a: int, b: int, first: int, last: int) -> bool:
        """Whether there is a solution with `a * x + b * y` added, for `first <= x < y <= last`."""
        if first >= last:
            return False
        if a == -b:
            return self.is_solvable([*terms, (b, 1, last - first)])
        middle = (first + last) // 2
        return self.is_solvable([*terms, (a, first, last - 1), (b, first + 1, last)]) and (
            self.is_solvable([*terms, (a, first, middle), (b, middle + 1, last)])
            or self.has_ordered_pair(terms, a, b, first, middle)
            or self.has_ordered_pair(terms, a, b, middle + 1, last)
        )

    def is_solvable(self, terms: Iterable[Term]) -> bool:
        total, spans = self._total, dict[int, int]()
        for factor, least, greatest in terms:
            total -= min(factor * least, factor * greatest)
            if factor and least < greatest:
                spans[abs(factor)] = spans.get(abs(factor), 0) + greatest - least
        factors = sorted(spans)
        reaches = [*accumulate((factor * spans[factor] for factor in factors), initial=0)]
        divisors = [*accumulate(factors, gcd, initial=0)]

        def reach(rest: int, count: int) -> bool:
            """Whether the `count` smallest coefficients can make up `rest`."""
            self._steps += 1
            if not rest or self._steps > _MOST_STEPS:
                return True
            if not 0 < rest <= reaches[count] or rest % divisors[count]:
                return False
            factor = factors[count - 1]
            fewest = max(-((reaches[count - 1] - rest) // factor), 0)
            choices = range(fewest, min(rest // factor, spans[factor]) + 1)
            return any(reach(rest - times * factor, count - 1) for times in choices)

        return reach(total, len(factors))
