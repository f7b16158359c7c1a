"""Symbolic extents as instructions that read the table `dims`."""

from collections.abc import Callable, Sequence
from functools import reduce

from msir.dialects.dtypes import I64
from msir.dialects.symbolic import Dim
from msir.dialects.symbolic.polynomials import Atom, Polynomial
from msir.lowering.targets.llvm import arithmetic
from msir.lowering.targets.llvm.builder import Builder, Value, i64


class ExtentPrinter:
    """Prints each expression once, so the place where it prints must dominate every later use."""

    def __init__(self, builder: Builder, table: Callable[[], Value], names: Sequence[str]) -> None:
        self._b, self._table, self._names = builder, table, names
        self._known: dict[Polynomial | Atom, Value] = {}

    def __call__(self, extent: Dim) -> Value:
        return self.polynomial(extent.polynomial)

    def polynomial(self, p: Polynomial) -> Value:
        if p not in self._known:
            terms = [self._term(*term) for term in p.terms] or [i64(0)]
            self._known[p] = reduce(lambda x, y: self._b.op("add", x, y), terms)
        return self._known[p]

    def _term(self, atoms: Sequence[Atom], coefficient: int) -> Value:
        factors = [*map(self._atom, atoms), *[i64(coefficient)] * (coefficient != 1 or not atoms)]
        return reduce(lambda x, y: self._b.op("mul", x, y), factors)

    def _atom(self, atom: Atom) -> Value:
        if atom not in self._known:
            self._known[atom] = self._compute(atom)
        return self._known[atom]

    def _compute(self, atom: Atom) -> Value:
        b = self._b
        if not atom.operands:
            return b.load(b.offset(self._table(), "i64", i64(self._names.index(atom.name))), "i64")
        x, y = map(self.polynomial, atom.operands)
        if atom.name != "floordiv":
            return b.intrinsic(f"s{atom.name}", x, y)
        divisor = atom.operands[1]
        if divisor.is_constant and divisor.constant.bit_count() == 1:
            return b.op("ashr", x, divisor.constant.bit_length() - 1)
        return arithmetic.compute(b, "floor_div", I64, [x, y])
