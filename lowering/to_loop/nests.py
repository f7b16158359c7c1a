"""Emitting a planned nest as IR, with its loops ordered for contiguous memory access."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from xdsl.dialects.builtin import LocationAttr, StringAttr
from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.loop.linear import Linear, flat_index
from msir.dialects.loop.syntax import Numbers
from msir.dialects.symbolic import estimate
from msir.lowering.to_loop import expressions as e
from msir.lowering.to_loop.expressions import Element, Index, IndexVariable, Nest, variables_of


class Buffer(NamedTuple):
    """Where a tensor is stored. `layout` lists its axes from the outermost in memory."""

    value: SSAValue
    layout: Sequence[int]

    @classmethod
    def row_major(cls, value: SSAValue) -> "Buffer":
        return cls(value, range(spec_of(value.type).ndim))

    def subscripts(self, index: Index) -> Index:
        return [index[axis] for axis in self.layout]

    def offset(self, index: Index) -> Linear:
        return flat_index(self.subscripts(index), spec_of(self.value.type).shape)


Lookup = Callable[[Element], Buffer]


def loop_order(nest: Nest, lookup: Lookup, target: Buffer | None = None) -> list[IndexVariable]:
    """The order of a contraction's result, or else of `target`, or else of the largest load."""
    if nest.contraction_order is not None and not nest.cuts:
        return list(dict.fromkeys([*nest.contraction_order, *nest.variables]))
    loads = [
        lookup(element).offset(element.index)
        for element in nest.elements.values()
        if element.inlined is None
    ]
    if target is not None:
        loads.insert(0, target.offset(nest.subscripts))
    guide = max(
        loads,
        key=lambda offset: e.likely_points(v for v in nest.variables if offset[v]),
        default=Linear(),
    )
    order = []
    for start, stop in pairwise(sorted({0, *nest.cuts, len(nest.variables)})):
        group = nest.variables[start:stop]
        guided = iter(
            sorted((v for v in group if guide[v]), key=lambda v: -abs(estimate(guide[v])))
        )
        order += [next(guided) if guide[v] else v for v in group]
    return order


def best_layout(nest: Nest, lookup: Lookup) -> list[int]:
    """The layout in which the nest writes its target contiguously."""
    order = loop_order(nest, lookup)
    places = {
        axis: max(map(order.index, at.terms)) for axis, at in enumerate(nest.subscripts) if at.terms
    }
    moved = iter(sorted(places, key=places.__getitem__))
    return [next(moved) if axis in places else axis for axis in range(len(nest.subscripts))]


def write_nest(nest: Nest, lookup: Lookup, target: Buffer) -> loop.Loop:
    return _Writer(nest, lookup).write(target)


@dataclass
class _LoopBody:
    block: Block
    depth: int


class _Writer:
    """Emits each expression in the outermost loop in which all its operands are defined."""

    def __init__(self, nest: Nest, lookup: Lookup) -> None:
        self._nest, self._lookup = nest, lookup
        self._placed: dict[e.Expression | IndexVariable, tuple[SSAValue, _LoopBody]] = {}
        self._scopes: list[_LoopBody] = []

    def write(self, target: Buffer) -> loop.Loop:
        nest = self._nest
        levels = self._levels(target)
        loops = [kind.over([v.extent for v in group]) for kind, group in levels]
        for depth, (op, (_, group)) in enumerate(zip(loops, levels)):
            op.location = nest.location
            self._scopes.append(self._open(op, group, depth))
        value, _ = self._emit(nest.value)
        subscripts, _ = self._index(target.subscripts(nest.subscripts))
        inner = self._scopes[-1]
        if nest.offsets:
            total = self._add(
                loop.Load.at([target.value], subscripts, value.type), inner, nest.location
            )
            value = self._add(
                loop.ARITHMETIC["add"].of([total, value], value.type), inner, nest.location
            )
        store = loop.Store.at([target.value, value], subscripts)
        store.location = nest.location
        inner.block.add_op(store)
        for outer, nested in pairwise(loops):
            outer.body.add_op(nested)
        return loops[0]

    def _levels(self, target: Buffer) -> list[tuple[type[loop.Loop], Sequence[IndexVariable]]]:
        nest = self._nest
        order = loop_order(nest, self._lookup, target)
        if not nest.offsets:
            bounds = pairwise([0, *sorted(nest.cuts), len(order)])
            return [(loop.Parallel, order[start:stop]) for start, stop in bounds]
        sliding = {
            v
            for at in nest.subscripts
            if any(at[offset] for offset in nest.offsets)
            for v in at.terms
        }
        start = min(map(order.index, sliding))
        inner = [v for v in order[start:] if v not in nest.offsets]
        return [(loop.Parallel, order[:start]), (loop.For, nest.offsets), (loop.Parallel, inner)]

    def _open(self, op: loop.Loop, variables: Sequence[IndexVariable], depth: int) -> _LoopBody:
        scope = _LoopBody(op.body, depth)
        self._placed.update(
            {variable: (argument, scope) for variable, argument in zip(variables, op.variables)}
        )
        return scope

    def _add(self, op: Operation, scope: _LoopBody, location: LocationAttr) -> SSAValue:
        op.location = location
        scope.block.add_op(op)
        return op.results[0]

    def _deepest(self, scopes: Sequence[_LoopBody]) -> _LoopBody:
        return max([self._scopes[0], *scopes], key=lambda scope: scope.depth)

    def _index(self, index: Index) -> tuple[Index, _LoopBody]:
        variables = variables_of(index)
        for variable in variables:
            if variable not in self._placed:
                assert variable.source is not None
                value, scope = self._emit(variable.source)
                clamp = loop.Clamp.of([value], loop.INDEX, extent=Numbers((variable.extent,)))
                self._placed[variable] = self._add(clamp, scope, variable.source.location), scope
        subscripts = [
            Linear({self._placed[v][0]: c for v, c in at.terms.items()}, at.constant)
            for at in index
        ]
        return subscripts, self._deepest([self._placed[variable][1] for variable in variables])

    def _emit(self, expression: e.Expression) -> tuple[SSAValue, _LoopBody]:
        while isinstance(expression, Element) and expression.inlined is not None:
            expression = expression.inlined
        if expression not in self._placed:
            op, scope = self._build(expression)
            self._placed[expression] = self._add(op, scope, expression.location), scope
        return self._placed[expression]

    def _build(self, expression: e.Expression) -> tuple[Operation, _LoopBody]:
        type = expression.dtype.mlir
        match expression:
            case e.Literal():
                return loop.Constant.holding(expression.value, expression.dtype), self._scopes[0]
            case e.Position():
                subscripts, scope = self._index([expression.index])
                return loop.Index.at([], subscripts, type), scope
            case e.Applied():
                values, scopes = zip(*map(self._emit, expression.operands))
                return expression.op.of(values, type), self._deepest(scopes)
            case Element():
                buffer = self._lookup(expression)
                subscripts, scope = self._index(buffer.subscripts(expression.index))
                return loop.Load.at([buffer.value], subscripts, type), scope
        assert isinstance(expression, e.Reduction)
        _, scope = self._index(expression.outer)
        op = loop.Reduce.over(
            [v.extent for v in expression.variables], type, combine=StringAttr(expression.combine)
        )
        self._open(op, expression.variables, scope.depth + 1)
        end = loop.Yield.of([self._emit(expression.term)[0]])
        end.location = expression.location
        op.body.add_op(end)
        return op, scope
