"""The segments between `ge.RecomputeBegin` and `ge.RecomputeEnd`, for `ge-differentiate`."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from msir.dialects import ge
from msir.dialects.dtypes import spec_of
from msir.lowering.rewriting import is_pure, tensor_of
from msir.runtime.tensor import backprop, wrap
from msir.runtime.tensor.graph import Graph
from msir.runtime.tensor.tape import Gradients


class Segment:
    """Clones its operators where the backward pass reaches it, so that the originals die early.

    Branches, loops and calls are left out, since their backward passes recompute already.
    """

    def __init__(self, begin: ge.RecomputeBegin, graph: Graph) -> None:
        self._begin, self._graph = begin, graph
        self._clones: dict[Operation, ge.Operator] = {}
        self.depth = 1
        """How many Begins are open. A segment within this one is part of it."""

    def pull(self, op: ge.Operator, dys: Gradients) -> Gradients:
        # A segment that is still open holds the request for the gradient, and keeps its values.
        if not (self._clones or self.depth):
            self._clone()
        op = self._clones.get(op, op)
        node, results = op.node().map(tensor_of), [wrap(y) for y in op.results]
        return backprop.operator_pullback(node, results)(dys)

    def _operators(self) -> Sequence[ge.Operator]:
        found, depth, op = [], 1, self._begin.next_op
        while op is not None and depth:
            depth += isinstance(op, ge.RecomputeBegin) - isinstance(op, ge.RecomputeEnd)
            if isinstance(op, ge.Operator) and _can_clone(op):
                found.append(op)
            op = op.next_op
        return found

    def _clone(self) -> None:
        mapping: dict[SSAValue, SSAValue] = {}
        for op in self._operators():
            for value in op.node().operands:
                if value not in mapping and not isinstance(value.owner, ge.Const):
                    barrier = ge.Node.of(ge.Barrier, [value], {})
                    (mapping[value],) = self._graph.emit(barrier, [spec_of(value.type)])
            self._clones[op] = self._graph.insert(op.clone(mapping), op.location)


def _can_clone(op: ge.Operator) -> bool:
    values = (*op.operands, *op.results)
    has_stack = any(spec_of(value.type).dtype.item for value in values)
    return is_pure(op) and not has_stack and not isinstance(op, ge.Const)
