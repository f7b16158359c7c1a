"""What is known of symbols, and the proofs that follow from it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from math import gcd, lcm

from msir.dialects.symbolic.polynomials import (
    ZERO,
    Atom,
    Polynomial,
    applied,
    of_atom,
    polynomial,
    symbol,
)

_USUAL_SIZE = 64
"""What stands in for the hint of a symbol that has none."""
_MOST_CASES = 256


class Origin(Enum):
    ARGUMENT = "argument"
    """The shape of an argument binds it."""
    DATA = "data"
    """The graph computes it, and binds it with `ge.BindExtent`."""
    CAPACITY = "capacity"
    """The caller chooses it, as the bound of extents that have no other."""


@dataclass(frozen=True)
class Symbol:
    least: int = 0
    greatest: Polynomial | None = None
    hint: int | None = None
    origin: Origin = Origin.ARGUMENT


class Facts:
    """The prover is sound and incomplete: it eliminates one atom at a time by its bounds."""

    def __init__(self) -> None:
        self.symbols: dict[str, Symbol] = {}
        self.nonnegative: list[Polynomial] = []
        self.nonzero: list[Polynomial] = []
        self._proofs: dict[tuple[Polynomial, bool], bool] = {}
        self._estimates: dict[Polynomial, int] = {}

    def declare(self, name: str, symbol: Symbol) -> None:
        self.symbols[name] = symbol
        self._estimates.clear()
        self._proofs.clear()

    def __getitem__(self, name: str) -> int:
        """The hint of a symbol, or what stands in for one."""
        symbol = self.symbols[name]
        if symbol.hint is not None:
            return symbol.hint
        if symbol.greatest is None:
            return max(symbol.least, _USUAL_SIZE)
        bound = self.at_hints(symbol.greatest)
        return max(symbol.least, bound if symbol.origin is Origin.DATA else min(bound, _USUAL_SIZE))

    def at_hints(self, p: Polynomial) -> int:
        return p.evaluate({name: self[name] for name in p.symbols()})

    def estimate(self, p: Polynomial) -> int:
        """A typical value, which is never 0. A hint of 0 or 1 says little about other calls."""
        if p not in self._estimates:
            self._estimates[p] = p.near({name: max(self[name], 2) for name in p.symbols()}) or 1
        return self._estimates[p]

    def has_origin(self, p: Polynomial, *origins: Origin) -> bool:
        return any(self.symbols[name].origin in origins for name in p.symbols())

    def proves(self, p: Polynomial, from_guards: bool = True) -> bool:
        """Whether `p >= 0` certainly holds."""
        if p.is_constant:
            return p.constant >= 0
        key = p, from_guards
        if key not in self._proofs:
            # A proof may not rest on itself.
            self._proofs[key] = False
            reduced = primitive(p)
            self._proofs[key] = (from_guards and self._follows_from_guard(reduced)) or (
                self._by_elimination(reduced, self._outermost(reduced), from_guards)
            )
        return self._proofs[key]

    def proves_by_cases(self, p: Polynomial) -> bool:
        """As `proves`, but it also tries each atom first, and each remainder of each symbol."""
        if self.proves(p) or any(self._by_elimination(p, a, True) for a in sorted(p.atoms())):
            return True
        quotients = [a for a in p.nested_atoms() if a.name == "floordiv" and a.operands]
        for name in p.symbols():
            divisors = (a.operands[1] for a in quotients if name in a.operands[0].symbols())
            period = lcm(*(divisor.constant for divisor in divisors if divisor.is_constant))
            if 1 < period <= _MOST_CASES and all(
                self._proves_for(p, name, period, remainder) for remainder in range(period)
            ):
                return True
        return False

    def _proves_for(self, p: Polynomial, name: str, period: int, remainder: int) -> bool:
        """Whether `p >= 0` wherever the symbol `name` leaves this remainder."""
        case, (atom,), quotient = Facts(), symbol(name).atoms(), f"{name}'"
        values = {atom: symbol(quotient) * period + remainder}
        for other, entry in self.symbols.items():
            if other == name:
                case.declare(quotient, Symbol(-((remainder - entry.least) // period)))
            else:
                greatest = entry.greatest and entry.greatest.substitute(values)
                case.declare(other, replace(entry, greatest=greatest))
        guards = (guard.substitute(values) for guard in self.nonnegative)
        case.nonnegative = [guard for guard in guards if not guard.is_constant]
        return case.proves(p.substitute(values))

    def proves_nonzero(self, p: Polynomial) -> bool:
        if p.constant % _content(p) or self.proves(p - 1) or self.proves(-p - 1):
            return True
        return primitive(p) in self.nonzero or primitive(-p) in self.nonzero

    def _follows_from_guard(self, p: Polynomial) -> bool:
        if not self.nonnegative:
            return False
        for guard in self.nonnegative:
            factor = p.exact_quotient(guard)
            if self.proves(p - guard, False) or (factor and self.proves(factor)):
                return True
        # A guard may bound one factor of `p` without dividing it.
        monomials = [{*monomial} for monomial, _ in p.terms if monomial]
        return len(monomials) > 1 and any(
            self.proves(p.split(atom)[0])
            and (
                (p.constant >= 0 and self.proves(of_atom(atom)))
                or self._by_elimination(p, atom, True)
            )
            for atom in sorted(set.intersection(*monomials))
        )

    def _by_elimination(self, p: Polynomial, atom: Atom, from_guards: bool) -> bool:
        factor, rest = p.split(atom)
        rising, falling = self.proves(factor, from_guards), self.proves(-factor, from_guards)
        if rising and falling:
            return self.proves(rest, from_guards)
        if atom in factor.atoms() and not (rising or falling):
            return False
        if atom.name in ("min", "max") and atom.operands:
            cases = (self.proves(factor * operand + rest, from_guards) for operand in atom.operands)
            return any(cases) if (rising if atom.name == "max" else falling) else all(cases)

        def holds_at(is_upper: bool) -> bool:
            # For integers, `scale * p > -scale` is enough.
            return any(
                self.proves(factor * bound + rest * scale + (scale - 1), from_guards)
                for bound, scale in self._bounds(atom, is_upper)
            )

        return (falling or holds_at(False)) and (rising or holds_at(True))

    def _outermost(self, p: Polynomial) -> Atom:
        """An atom whose bounds do not lead back to it. A symbol's bound names only earlier ones."""
        order = [*self.symbols]

        def rank(atom: Atom) -> tuple[int, Atom]:
            inner = (name for operand in atom.operands for name in operand.symbols())
            return max(map(order.index, inner if atom.operands else [atom.name]), default=0), atom

        return max(p.atoms(), key=rank)

    def _bounds(self, atom: Atom, is_upper: bool) -> Iterator[tuple[Polynomial, int]]:
        """Fractions that bound a symbol or a quotient from one side."""
        if not atom.operands:
            symbol = self.symbols[atom.name]
            bound = symbol.greatest if is_upper else polynomial(symbol.least)
            yield from () if bound is None else [(bound, 1)]
            return
        dividend, divisor = atom.operands
        if divisor.is_constant:
            yield dividend if is_upper else dividend - divisor + 1, divisor.constant
            if (extreme := self.bound(dividend, is_upper, tuple(Origin))) is not None:
                yield extreme // divisor, 1
        elif self.proves(dividend) and self.proves(divisor):
            yield dividend if is_upper else ZERO, 1

    def bound(
        self, p: Polynomial, is_upper: bool, origins: tuple[Origin, ...]
    ) -> Polynomial | None:
        """A bound of `p` without the symbols of these origins."""
        if not self.has_origin(p, *origins):
            return p
        unwanted = (a for a in p.atoms() if self.has_origin(Polynomial([((a,), 1)]), *origins))
        atom = self._outermost(Polynomial(((a,), 1) for a in unwanted))
        factor, rest = p.split(atom)
        if not (rising := self.proves(factor)) and not self.proves(-factor):
            # Term by term, each factor has one sign.
            parts = [self.bound(Polynomial([t]), is_upper, origins) for t in p.terms if p.terms[1:]]
            return None if not parts or None in parts else sum(filter(None, parts), ZERO)
        extreme = self._atom_bound(atom, is_upper == rising, origins)
        return extreme and self.bound(factor * extreme + rest, is_upper, origins)

    def _atom_bound(
        self, atom: Atom, is_upper: bool, origins: tuple[Origin, ...]
    ) -> Polynomial | None:
        if atom.operands and (atom.name != "floordiv" or atom.operands[1].is_constant):
            a, b = (self.bound(operand, is_upper, origins) for operand in atom.operands)
            if a and b:
                return a // b if atom.name == "floordiv" else applied(atom.name, a, b)
            return a or b if atom.name == ("min" if is_upper else "max") else None
        return next((bound for bound, _ in self._bounds(atom, is_upper)), None)

    def assume(self, p: Polynomial) -> None:
        """Record `p >= 0`, as the range of a symbol if it is one."""
        if self.proves(p):
            return
        p = primitive(p)
        (monomial, sign), *others = (p - p.constant).terms or [((), 0)]
        atom = monomial[0] if len(monomial) == 1 and not others else None
        if atom and not atom.operands:
            old = self.symbols[atom.name]
            if sign > 0:
                return self.declare(atom.name, replace(old, least=-p.constant))
            if old.greatest is None or old.greatest.is_constant:
                return self.declare(atom.name, replace(old, greatest=polynomial(p.constant)))
        elif atom and atom.name == "floordiv" and atom.operands[1].is_constant:
            dividend, divisor = atom.operands
            if sign > 0:
                return self.assume(dividend + divisor * p.constant)
            return self.assume(divisor * (p.constant + 1) - 1 - dividend)
        self.nonnegative.append(p)
        self._proofs.clear()

    def assume_nonzero(self, p: Polynomial) -> None:
        if self.proves(p) or self.proves(-p):
            self.assume((p if self.proves(p) else -p) - 1)
        elif not self.proves_nonzero(p):
            self.nonzero.append(primitive(p))


def _content(p: Polynomial) -> int:
    return gcd(*(c for monomial, c in p.terms if monomial)) or 1


def primitive(p: Polynomial) -> Polynomial:
    """`p` without the common factor of its coefficients. `p >= 0` keeps its truth."""
    return p // _content(p)
