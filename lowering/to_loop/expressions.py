"""Scalar expressions over index variables, which describe a loop nest before it is emitted."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import BOOL, I64, DType, Shape, spec_of
from msir.dialects.loop import Linear
from msir.dialects.symbolic import estimate

Index = Sequence[Linear]


@dataclass(eq=False)
class IndexVariable:
    """An induction variable of a nest or of a reduction, or an index that is computed by `source`."""

    extent: int
    iterations: int
    """About how many times an expression that depends on this variable is evaluated."""
    source: Expression | None = None


@dataclass(eq=False)
class Expression:
    dtype: DType
    location: LocationAttr


@dataclass(eq=False)
class Literal(Expression):
    value: Any


@dataclass(eq=False)
class Position(Expression):
    index: Linear


@dataclass(eq=False)
class Applied(Expression):
    op: type[loop.Scalar]
    operands: Sequence[Expression]


@dataclass(eq=False)
class Reduction(Expression):
    combine: str
    outer: Index
    variables: Sequence[IndexVariable]
    term: Expression


@dataclass(eq=False)
class Element(Expression):
    """A use of one element of a tensor. It is a load, unless fusion sets `inlined`."""

    nest: Nest
    value: SSAValue
    index: Index
    depth: int
    view: Shape | None = None
    """The shape that `index` addresses, if the tensor's buffer is read through a reshaping view."""
    inlined: Expression | None = None


def variables_of(index: Index) -> list[IndexVariable]:
    return list(dict.fromkeys(variable for subscript in index for variable in subscript.terms))


def likely_size(shape: Iterable[int]) -> int:
    return prod(map(estimate, shape))


def likely_points(variables: Iterable[IndexVariable]) -> int:
    return likely_size(variable.extent for variable in variables)


def index_over(shape: Iterable[int], iterations: int) -> list[Linear]:
    """A fresh variable for each axis that needs one."""
    return [
        Linear() if extent == 1 else Linear.of(IndexVariable(extent, iterations))
        for extent in shape
    ]


@dataclass(eq=False)
class Nest:
    """`target[subscripts] = value` at every point of `variables`."""

    variables: list[IndexVariable]
    subscripts: Index
    location: LocationAttr
    value: Expression = field(init=False)
    elements: dict[Any, Element] = field(default_factory=dict)
    cuts: set[int] = field(default_factory=set)
    """The nest is split into loop levels after these counts of variables, so that a reduction can
    be hoisted between two levels.
    """
    contraction_order: list[IndexVariable] | None = None
    """If the nest holds a contraction, the variables in the order of its result."""
    offsets: Sequence[IndexVariable] = ()
    """Variables whose iterations write the same elements, so they run sequentially and accumulate.
    """

    @property
    def size(self) -> int:
        return likely_points(self.variables)

    def prefix(self, index: Index) -> int | None:
        """How many of the outermost variables `index` needs, or None if it uses one from outside
        the nest's own.
        """
        used = variables_of(index)
        if not all(variable in self.variables for variable in used):
            return None
        return max((self.variables.index(variable) + 1 for variable in used), default=0)

    def iterations(self, index: Index) -> int:
        """How often an expression of `index` is evaluated."""
        prefix = self.prefix(index)
        if prefix is None:
            own = [variable for variable in variables_of(index) if variable not in self.variables]
            return max(variable.iterations for variable in own)
        end = min(cut for cut in (*self.cuts, len(self.variables)) if cut >= prefix)
        return likely_points(self.variables[:end])


@dataclass
class Site:
    """The builder that a lowering rule uses for its expression."""

    nest: Nest
    location: LocationAttr
    depth: int
    demand: Callable[[Element], None]

    def element(self, value: SSAValue, index: Index, view: Shape | None = None) -> Expression:
        key = value, tuple(index), view
        if key not in self.nest.elements:
            element = Element(
                spec_of(value.type).dtype,
                self.location,
                self.nest,
                value,
                index,
                self.depth + 1,
                view,
            )
            self.nest.elements[key] = element
            self.demand(element)
        return self.nest.elements[key]

    def broadcast(self, value: SSAValue, index: Index) -> Expression:
        shape = spec_of(value.type).shape
        own = index[len(index) - len(shape) :]
        return self.element(value, [Linear() if n == 1 else at for n, at in zip(shape, own)])

    def literal(self, value: Any, dtype: DType) -> Expression:
        return Literal(dtype, self.location, value)

    def position(self, index: Linear) -> Expression:
        return Position(I64, self.location, index)

    def apply(self, function: str, *operands: Expression) -> Expression:
        op = loop.ARITHMETIC[function]
        return Applied(BOOL if op.compares else operands[0].dtype, self.location, op, operands)

    def select(self, *operands: Expression) -> Expression:
        return Applied(operands[1].dtype, self.location, loop.Select, operands)

    def cast(self, operand: Expression, dtype: DType) -> Expression:
        if operand.dtype is dtype:
            return operand
        return Applied(dtype, self.location, loop.Cast, [operand])

    def clamp(self, operand: Expression, extent: int, outer: Index) -> Linear:
        return Linear.of(
            IndexVariable(extent, self.nest.iterations(outer), self.cast(operand, I64))
        )

    def reduce(
        self,
        combine: str,
        dtype: DType,
        outer: Index,
        extents: Shape,
        term: Callable[[Index], Expression],
    ) -> Expression:
        """Reduce `term` over `extents`. The term may use the variables of `outer` as well as its
        own.
        """
        if 0 in extents:
            return self.literal(loop.identity(combine, dtype), dtype)
        inner = index_over(extents, self.nest.iterations(outer) * likely_size(extents))
        variables = variables_of(inner)
        if not variables:
            return term(inner)
        return Reduction(dtype, self.location, combine, outer, variables, term(inner))
