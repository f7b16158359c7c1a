"""`ShapeEnv`: the symbols of one module, and the decisions that were made about them.

While a graph is staged, a question that cannot be proved either way is decided by the hints, and
the answer becomes a guard. An equality becomes a substitution, so that equal extents have one form.
At any other time nothing is recorded: an unproved equality is false, and an unproved inequality is
`Undecided`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

from msir.dialects.diagnostics import refusal
from msir.dialects.symbolic.facts import Facts, Origin, Symbol, primitive
from msir.dialects.symbolic.polynomials import Atom, Polynomial, of_atom, polynomial, symbol

Locator = Callable[[], Any]
"""Gives the location of the code that is asking."""

active_locator: ContextVar[Locator | None] = ContextVar("locator", default=None)


@contextmanager
def guarding(locator: Locator | None) -> Iterator[None]:
    """Let questions be decided by the hints, or with None only by proofs."""
    token = active_locator.set(locator)
    try:
        yield
    finally:
        active_locator.reset(token)


def is_guarding() -> bool:
    return active_locator.get() is not None


class Undecided(TypeError):
    """A question about an extent has neither a proof nor a hint to answer it."""


class Unprintable(Undecided):
    """An extent that depends on data was to become text."""


class Decision(NamedTuple):
    text: str
    location: Any


class ShapeEnv:
    def __init__(self) -> None:
        self.facts = Facts()
        self.decisions: list[Decision] = []
        self.substitutions: dict[Atom, Polynomial] = {}

    def declare(self, entry: Symbol, name: str | None = None) -> Polynomial:
        """A new symbol. A name that is taken, or none, gets a number."""
        taken = {*self.facts.symbols, *(atom.name for atom in self.substitutions)}
        if name is None or name in taken:
            stem = name or {Origin.ARGUMENT: "s", Origin.DATA: "n"}.get(entry.origin, "capacity")
            name = next(new for n in count() if (new := f"{stem}{n}") not in taken)
        self.facts.declare(name, entry)
        return symbol(name)

    def capacity(self) -> Polynomial:
        """A new symbol that the caller raises until the extents that it bounds fit."""
        return self.declare(Symbol(origin=Origin.CAPACITY))

    def resolved(self, p: Polynomial) -> Polynomial:
        return p.substitute(self.substitutions) if self.substitutions else p

    def fork(self, hints: Mapping[str, int] | None = None) -> ShapeEnv:
        """A copy of the facts, whose later decisions are its own."""
        twin, hints = ShapeEnv(), hints or {}
        twin.decisions = [*self.decisions]
        twin.facts.nonnegative, twin.facts.nonzero = (
            [*self.facts.nonnegative],
            [*self.facts.nonzero],
        )
        for name, entry in self.facts.symbols.items():
            twin.facts.declare(name, replace(entry, hint=hints.get(name, entry.hint)))
        return twin

    def renamed(self, names: Mapping[str, str]) -> ShapeEnv:
        twin = ShapeEnv()
        for name, entry in self.facts.symbols.items():
            greatest = entry.greatest and entry.greatest.renamed(names)
            twin.facts.declare(names[name], replace(entry, greatest=greatest))
        twin.facts.nonnegative = [p.renamed(names) for p in self.facts.nonnegative]
        twin.facts.nonzero = [p.renamed(names) for p in self.facts.nonzero]
        return twin

    def named(self, *origins: Origin) -> list[str]:
        return [name for name, entry in self.facts.symbols.items() if entry.origin in origins]

    def is_nonnegative(self, p: Polynomial) -> bool:
        if (proved := self.facts.proves(p)) or self.facts.proves(-p - 1):
            return proved
        holds = self._choose(p, ">=")
        self._note(p, ">=" if holds else "<")
        self.facts.assume(p if holds else -p - 1)
        return holds

    def is_zero(self, p: Polynomial) -> bool:
        if p.is_constant:
            return not p.constant
        if not is_guarding() or self.facts.proves_nonzero(p):
            return False
        if self._choose(p, "=="):
            return self.unify(p)
        self._note(p, "!=")
        self.facts.assume_nonzero(p)
        return False

    def expects_zero(self, p: Polynomial) -> bool:
        """As `is_zero`, but a False records no guard."""
        is_likely = self.can_decide(p) and not self.facts.at_hints(p)
        return not p.terms or (is_likely and self.is_zero(p))

    def spelling(self, p: Polynomial) -> str:
        """Text that a program may keep has the value. Any other has the symbols."""
        if is_guarding() and not self.can_decide(p):
            raise refusal(Unprintable(f"the extent {p} is only known when the graph runs"))
        return str(self.value(p)) if is_guarding() else p.text()

    def value(self, p: Polynomial) -> int:
        """Specialise `p` to its hint."""
        if not p.is_constant:
            self._check_has_hints(p, f"the value of {p}")
            self.unify(p - self.facts.at_hints(p))
        return self.resolved(p).constant

    def can_decide(self, p: Polynomial) -> bool:
        return is_guarding() and not self.facts.has_origin(p, Origin.DATA, Origin.CAPACITY)

    def _check_has_hints(self, p: Polynomial, question: str) -> None:
        if not self.can_decide(p):
            raise refusal(
                Undecided(f"{question} is needed to compile this, but is only known at run time"),
                "give the Tensor a shape that does not depend on data, as ops.where does",
            )

    def _choose(self, p: Polynomial, relation: str) -> bool:
        self._check_has_hints(p, f"whether {comparison_text(p, relation)}")
        estimate = self.facts.at_hints(p)
        return estimate >= 0 if relation == ">=" else estimate == 0

    def _note(self, p: Polynomial, relation: str) -> None:
        locator = active_locator.get()
        where = locator and locator()
        self.decisions.append(Decision(comparison_text(p, relation), where))

    def unify(self, p: Polynomial) -> bool:
        """Substitute for symbols until `p` is a constant, and say whether that is 0."""
        if self.facts.proves_nonzero(p):
            return False
        self._note(p, "==")
        while not (p := self.resolved(p)).is_constant:
            if self.facts.proves_nonzero(p):
                return False
            if not self._solve(primitive(p)):
                self._refine(p)
        return not p.constant

    def _solve(self, p: Polynomial) -> bool:
        for name in reversed(self.facts.symbols):
            (atom,) = symbol(name).atoms()
            factor, rest = p.split(atom)
            solution = (-rest).exact_quotient(factor) if factor.terms else None
            if solution and name not in solution.symbols() and self.facts.proves_nonzero(factor):
                self._substitute(name, solution)
                return True
        return False

    def _refine(self, p: Polynomial) -> None:
        """Decide the innermost function in `p` by the hints, or else one of its symbols."""
        atom = next((atom for atom in p.nested_atoms() if atom.operands), None)
        name = (of_atom(atom) if atom else p).symbols()[-1]
        hint = self.facts[name]
        if atom and atom.name != "floordiv":
            a, b = atom.operands
            self.substitutions[atom] = (
                a if self.is_nonnegative(a - b) == (atom.name == "max") else b
            )
        elif atom and atom.operands[1].is_constant:
            divisor = atom.operands[1].constant
            quotient = self.declare(Symbol(hint=hint // divisor))
            self._substitute(name, quotient * divisor + hint % divisor)
        else:
            self._substitute(name, polynomial(hint))

    def _substitute(self, name: str, value: Polynomial) -> None:
        old, self.facts = self.facts, Facts()
        (atom,) = symbol(name).atoms()
        self.substitutions[atom], gone = value, old.symbols[name]
        # The bound of an extent from data may name a symbol that was declared just now.
        for other, entry in sorted(old.symbols.items(), key=lambda e: e[1].origin is Origin.DATA):
            if other != name:
                greatest = entry.greatest and self.resolved(entry.greatest)
                self.facts.declare(other, replace(entry, greatest=greatest))
        limits = [value - gone.least, *([gone.greatest - value] if gone.greatest else [])]
        for p in (*limits, *old.nonnegative):
            self.facts.assume(self.resolved(p))
        for p in old.nonzero:
            self.facts.assume_nonzero(self.resolved(p))

    def guards(self) -> list[tuple[Polynomial, str]]:
        """All that the arguments' symbols must meet, each as a comparison with 0."""
        conditions = [(p, ">=") for p in self.facts.nonnegative]
        for name in self.named(Origin.ARGUMENT):
            entry = self.facts.symbols[name]
            conditions.append((symbol(name) - entry.least, ">="))
            conditions += [(entry.greatest - symbol(name), ">=")] if entry.greatest else []
        return conditions + [(p, "!=") for p in self.facts.nonzero]

    def violation(self, values: Mapping[str, int]) -> str | None:
        """The first guard that these values break."""
        for p, relation in self.guards():
            if p.evaluate(values) < 0 if relation == ">=" else p.evaluate(values) == 0:
                return comparison_text(p, relation)
        return None

    def to_json(self) -> Any:
        symbols = [
            [name, s.least, s.greatest and s.greatest.to_json(), s.hint, s.origin.value]
            for name, s in self.facts.symbols.items()
        ]
        guards = self.facts.nonnegative, self.facts.nonzero
        return [symbols, *([p.to_json() for p in group] for group in guards)]

    @classmethod
    def from_json(cls, fields: Any) -> ShapeEnv:
        env, (symbols, *guards) = cls(), fields
        for name, least, greatest, hint, origin in symbols:
            bound = None if greatest is None else Polynomial.from_json(greatest)
            env.facts.declare(name, Symbol(least, bound, hint, Origin(origin)))
        env.facts.nonnegative, env.facts.nonzero = ([*map(Polynomial.from_json, g)] for g in guards)
        return env


def comparison_text(p: Polynomial, relation: str, division: str = "//") -> str:
    """`p` compared with 0, with its negative terms moved to the right."""
    left = Polynomial(term for term in p.terms if term[1] > 0)
    right = left - p
    if left.is_constant:
        left, right = right, left
        relation = {">=": "<=", "<": ">"}.get(relation, relation)
    return f"{left.text(division)} {relation} {right.text(division)}"
