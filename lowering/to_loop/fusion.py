"""Producer-consumer fusion: decides which tensors are materialised, and which are inlined at their
uses.

Ops are visited in reverse order, so all uses of a result are known when its producer is visited.
"""

from collections import defaultdict
from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import ge, loop
from msir.dialects.dtypes import spec_of
from msir.dialects.literals import is_splat
from msir.dialects.locations import located
from msir.dialects.symbolic import estimate, is_static
from msir.lowering.ge_passes.parts import UPDATES, viewed, whole_of
from msir.lowering.to_loop import own_kernels, rules, splitting
from msir.lowering.to_loop.batched_scatters import batched_scatter
from msir.lowering.to_loop.expressions import (
    Element,
    Expression,
    Index,
    Nest,
    Site,
    likely_points,
    likely_size,
    variables_of,
)
from msir.lowering.to_loop.widening import Widenings
from msir.runtime.operators.indexing import SCATTERS
from msir.runtime.scalars import REDUCTIONS

_DEEPEST_EXPRESSION = 64
_MOST_ELEMENTS = 256
_MANY_CHANNELS = 16
_MUCH_SMALLER = 16
_ESTIMATE_ERROR = 1.25
"""Two estimates of one symbolic size may differ by rounding, and that is no recomputation."""
_MOST_REPEATS = 3
"""How many times a cheap op may be recomputed. Within one nest its operands are still in cache."""


def is_planned(op: Operation) -> bool:
    """Whether a Plan has the nests of `op`."""
    return type(op) in rules.element or type(op) in rules.parts or own_kernels.is_fusible(op)


class Plan:
    """The nests that fill each stored tensor of a function."""

    def __init__(self, function: func.FuncOp) -> None:
        self.nests: dict[SSAValue, list[Nest]] = {}
        self.pinned: set[SSAValue] = set()
        """Tensors that must be stored in row-major order."""
        self._demands: dict[SSAValue, list[Element]] = defaultdict(list)
        self._blocks: dict[Nest, Block | None] = {}
        ops = list(function.body.walk())
        self._widenings, self._of_weights = Widenings(function, ops), of_weights(function, ops)
        self._statistics, self._epilogues = _statistics(ops, self._of_weights), _epilogues(ops)
        self._hoistable: set[Nest] = set()
        self._positions = {op: at for at, op in enumerate(ops)}
        self._nest_positions: dict[Nest, int] = {}
        self._updates: dict[SSAValue, list[int]] = defaultdict(list)
        """Where some part of each tensor is replaced."""
        for at, op in enumerate(ops):
            if isinstance(op, UPDATES):
                self._updates[viewed(op.operands[0])].append(at)
        for op in reversed(ops):
            with located(op.location):
                self._visit(op)

    def is_stored(self, value: SSAValue) -> bool:
        return value in self.nests or value in self.pinned

    def _demand(self, element: Element) -> None:
        if element.view is None:
            self._demands[element.value].append(element)
        else:
            self.pinned.add(element.value)

    def _visit(self, op: Operation) -> None:
        if not isinstance(op, ge.Operator) or not is_planned(op):
            self.pinned.update(op.operands)
            return
        (value,) = op.results
        demands = self._demands.pop(value, [])
        if not demands and value not in self.pinned:
            return
        node, spec = op.node(), spec_of(value.type)
        if not spec.size or (isinstance(op, ge.Const) and not is_splat(node.attrs["value"])):
            self.pinned.add(value)
        elif type(op) in rules.parts:
            if isinstance(op, ge.ConcatV2) and self._read_from_operands(op, node, demands):
                return
            if any(map(_is_widely_convolved, demands)):
                # A padded image is copied anyway, and its windows are read best with channels last.
                self.pinned.add(value)
            self._store_parts(op, node)
        elif self._inline(op, node, demands) and value not in self.pinned:
            return
        elif isinstance(op, ge.Reshape):
            self.pinned.update((value, node.inputs["x"]))
        elif isinstance(op, ge.Const):
            self.pinned.add(value)
        else:
            for index in splitting.pieces_of(value, self._must_stay_whole):
                site = self._nest(op, rules.Part(None, index, index))
                site.nest.value = self._expression(op, node, site, index)

    def _must_stay_whole(self, value: SSAValue) -> bool:
        """Each piece of a nest would repeat a row's statistic, or get a thinner register tile."""
        return value in self._statistics or (value in self._epilogues and value.has_one_use())

    def _read_from_operands(
        self, op: ge.Operator, node: ge.Node, demands: Sequence[Element]
    ) -> bool:
        """Inline a concatenation if no use of it crosses a seam, and return whether that is so."""
        if op.results[0] in self.pinned or any(x.depth > _DEEPEST_EXPRESSION for x in demands):
            return False
        sources = [source for x in demands if (source := splitting.source_of(node, x.index))]
        if len(sources) < len(demands):
            return False
        for demand, source in zip(demands, sources):
            site = Site(demand.nest, op.location, demand.depth, self._demand)
            demand.inlined = site.element(*source)
        return True

    def _nest(self, op: Operation, part: rules.Part) -> Site:
        nest = Nest(
            variables_of(part.at),
            part.subscripts,
            op.location,
            offsets=variables_of(part.offsets),
        )
        self.nests.setdefault(op.results[0], []).append(nest)
        self._blocks[nest], self._nest_positions[nest] = op.parent, self._positions[op]
        if op.results[0] in self._of_weights:
            self._hoistable.add(nest)
        return Site(nest, op.location, 0, self._demand)

    def _store_parts(self, op: ge.Operator, node: ge.Node) -> None:
        spec = spec_of(op.result_types[0])
        if type(op) in SCATTERS:
            (_, rows, updates), batched = op.operands, batched_scatter(op)
            self.pinned.update([op.results[0], batched.rows if batched else rows, updates])
        for part in node.call(rules.parts[type(op)], result=spec):
            if all(variable.extent for variable in variables_of(part.at)):
                site = self._nest(op, part)
                if part.source is None:
                    site.nest.value = site.literal(0, spec.dtype)
                else:
                    site.nest.value = site.element(part.source, part.at)

    def _expression(self, op: Operation, node: ge.Node, site: Site, index: Index) -> Expression:
        if own_kernels.is_fusible(op):
            return own_kernels.element(site, index, node, spec_of(op.result_types[0]))
        expression: Expression = node.call(
            rules.element[node.operator],
            site=site,
            index=index,
            result=spec_of(op.result_types[0]),
            merged_axes=self._widenings.merged_axes,
        )
        return expression

    def _inline(self, op: ge.Operator, node: ge.Node, demands: Sequence[Element]) -> bool:
        """Inline the producer into all of its uses or into none, and return whether it was inlined."""
        if not self._is_profitable_to_inline(op, demands):
            return False
        for demand in demands:
            if cut := self._cut(demand):
                demand.nest.cuts.add(cut)
            site = Site(demand.nest, op.location, demand.depth, self._demand)
            demand.inlined = self._expression(op, node, site, demand.index)
        return True

    def _cut(self, demand: Element) -> int | None:
        """Where to split the loops of a nest, so that a row statistic is computed once for each
        row.
        """
        nest = demand.nest
        if (
            demand.value not in self._statistics
            or nest.contraction_order is not None
            or nest.offsets
        ):
            return None
        prefix = nest.prefix(demand.index)
        return None if prefix == len(nest.variables) else prefix

    def _iterations(self, demand: Element) -> int:
        if cut := self._cut(demand):
            return likely_points(demand.nest.variables[:cut])
        return demand.nest.iterations(demand.index)

    def _passes_an_update(self, op: ge.Operator, demands: Sequence[Element]) -> bool:
        """Whether `op` reads a small part of a tensor that could be updated in place before its uses."""
        if (whole := whole_of(op)) not in self._updates or whole is None:
            return False
        end = max((self._nest_positions[demand.nest] for demand in demands), default=0)
        return any(self._positions[op] < at <= end for at in self._updates[whole])

    def _is_profitable_to_inline(self, op: ge.Operator, demands: Sequence[Element]) -> bool:
        (value,) = op.results
        if isinstance(op, ge.Const | ge.Dims | ge.Iota | ge.BroadcastTo):
            return True
        if value in self.pinned or any(demand.depth > _DEEPEST_EXPRESSION for demand in demands):
            return False
        if self._passes_an_update(op, demands):
            return False
        is_contraction_operand = any(
            demand.nest.contraction_order is not None and demand.nest.prefix(demand.index) is None
            for demand in demands
        )
        if isinstance(op, rules.VIEWS) or (is_contraction_operand and value in self._widenings):
            return True
        nests = {demand.nest for demand in demands}
        if any(
            self._blocks[nest] is not op.parent or len(nest.elements) > _MOST_ELEMENTS
            for nest in nests
        ):
            return False
        repeats = sum(map(self._iterations, demands)) / _likely_size(value)
        if not is_static(spec_of(value.type).shape):
            repeats /= _ESTIMATE_ERROR
        if isinstance(op, ge.Contract):
            return (
                repeats <= 1
                and all(map(_can_hold_contraction, demands))
                and len(nests) == len(demands)
            )
        if own_kernels.is_fusible(op):
            # It may hold reductions, which may cut the nest.
            return repeats <= 1 and all(map(_can_hold_own_kernel, demands))
        if type(op) in REDUCTIONS:
            if value in self._of_weights and not nests <= self._hoistable:
                # In a kernel of its own, it is computed once and not on each call.
                return False
            # A reduction is not fused into a contraction, so that it gets a schedule that suits its
            # own loads.
            return repeats <= 1 and all(nest.contraction_order is None for nest in nests)
        is_cheap = (len(nests) == 1 or _is_cheap_to_recompute(op)) and value not in self._epilogues
        return repeats <= 1 or (
            is_cheap and repeats <= _MOST_REPEATS and not is_contraction_operand
        )


def _likely_size(value: SSAValue) -> int:
    return likely_size(spec_of(value.type).shape)


def _is_cheap_to_recompute(op: ge.Operator) -> bool:
    """Whether `op` scales or shifts one large argument, or pairs the elements of small operands.

    Recomputing it then loads no more than storing it would.
    """
    size = _likely_size(op.results[0])
    large = [x for x in op.operands if _likely_size(x) * _MUCH_SMALLER > size]
    is_simple = isinstance(op, ge.Add | ge.Sub | ge.Mul)
    return is_simple and len(large) <= 1 and all(isinstance(x.owner, Block) for x in large)


def _can_hold_contraction(demand: Element) -> bool:
    """Register tiling needs the nest's iteration space to be exactly the result of one contraction."""
    nest = demand.nest
    return (
        nest.contraction_order is None
        and not nest.cuts
        and not nest.offsets
        and set(variables_of(demand.index)) == set(nest.variables)
        and all(
            nest.prefix(element.index) is not None or _is_gathered(element)
            for element in nest.elements.values()
        )
    )


def _can_hold_own_kernel(demand: Element) -> bool:
    nest = demand.nest
    is_plain = nest.contraction_order is None and not nest.offsets
    return is_plain and variables_of(demand.index) == nest.variables


def _is_widely_convolved(element: Element) -> bool:
    """Whether the tensor is the image of a convolution with many input and output channels."""
    free, used = set(element.nest.contraction_order or ()), set(variables_of(element.index))
    slides = any(free & {*at.terms} and {*at.terms} - free for at in element.index[:-1])
    outputs = likely_points(free - used)
    return (
        slides and min(outputs, estimate(spec_of(element.value.type).shape[-1])) >= _MANY_CHANNELS
    )


def _is_gathered(element: Element) -> bool:
    return element.inlined is None and any(v.source for v in variables_of(element.index))


def of_weights(function: func.FuncOp, ops: Sequence[Operation]) -> set[SSAValue]:
    """The values that follow from constants and from the weights that `function` leaves alone."""
    found = set(loop.steady_weights(function))
    for op in ops if found else ():
        if isinstance(op, ge.Const) or (
            type(op) in rules.element and op.operands and found.issuperset(op.operands)
        ):
            found.update(op.results)
    return found


def _statistics(ops: Sequence[Operation], hoisted: set[SSAValue]) -> set[SSAValue]:
    """The reductions that each call computes, and the values of the same size that follow from them."""
    found: set[SSAValue] = set()
    for op in ops:
        if type(op) in REDUCTIONS and op.results[0] not in hoisted:
            found.add(op.results[0])
        elif type(op) in rules.element and not isinstance(op, ge.Contract):
            size = spec_of(op.result_types[0]).size
            if any(x in found and spec_of(x.type).size == size for x in op.operands):
                found.add(op.results[0])
    return found


def _epilogues(ops: Sequence[Operation]) -> set[SSAValue]:
    """The results of contractions, and the elementwise epilogues that can be fused into their
    nests.
    """
    found: set[SSAValue] = set()
    for op in ops:
        if isinstance(op, ge.Contract):
            found.add(op.results[0])
        elif isinstance(op, rules.ELEMENTWISE):
            shape = spec_of(op.result_types[0]).shape
            products = (x for x in op.operands if x in found and x.has_one_use())
            if any(spec_of(x.type).shape == shape for x in products):
                found.add(op.results[0])
    return found
