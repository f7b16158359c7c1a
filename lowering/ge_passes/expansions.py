"""Expanding equal operators once: the later ones get copies of the first one's replacement."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from msir.dialects import ge
from msir.lowering.rewriting import before, replace, tensor_of, value_of
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import Graph

_CONSTANTS = (ge.Const, ge.Dims)


def staging_key(op: ge.Operator) -> tuple[Hashable, object]:
    """All that staging sees of the inputs of `op`, and the objects whose ids are in that key."""
    attributes, operands = op.properties | op.attributes, [*op.operands]
    parts = [
        *(x if isinstance(x.owner, _CONSTANTS) else x.type for x in operands),
        *attributes.values(),
    ]
    return (type(op), *attributes, *map(id, parts), *map(operands.index, operands)), parts


class _Expansion(NamedTuple):
    operands: Sequence[SSAValue]
    ops: Sequence[Operation]
    results: Sequence[SSAValue]
    held: object


class Expansions:
    """Serves one forward sweep, whose rule is a pure function of its node."""

    def __init__(self, kind: type[Graph]) -> None:
        self._kind = kind
        self._known: dict[Hashable, _Expansion] = {}

    def expand(self, op: ge.Operator, rule: Callable[[ge.Node], Sequence[Tensor]]) -> None:
        key, held = staging_key(op)
        # Within one block the first one's constants dominate the others, which share them.
        key, held = (key, op.parent, *map(id, op.result_types)), (held, op.result_types)
        if key in self._known:
            return _copy(self._known[key], op)
        start, ops = op.prev_op, list[Operation]()
        with before(op, self._kind):
            results = [*map(value_of, rule(op.node().map(tensor_of)))]
        while (earlier := (ops[-1] if ops else op).prev_op) not in (start, None):
            ops.append(earlier)
        if all(isinstance(x, ge.Operator) and not isinstance(x, ge.BindExtent) for x in ops):
            copied = [x for x in reversed(ops) if not isinstance(x, _CONSTANTS)]
            self._known[key] = _Expansion([*op.operands], copied, results, held)
        replace(op, results)


def _copy(expansion: _Expansion, op: Operation) -> None:
    assert op.parent is not None
    values = dict(zip(expansion.operands, op.operands))
    for original in expansion.ops:
        copy = original.clone_without_regions(values, clone_name_hints=False)
        copy.location = op.location
        op.parent.insert_op_before(copy, op)
    replace(op, [values.get(value, value) for value in expansion.results])
