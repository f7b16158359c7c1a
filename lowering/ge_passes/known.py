"""Compile-time evaluation of the values that depend on constants and shapes alone."""

import numpy as np
from xdsl.ir import SSAValue

from msir.dialects import ge
from msir.dialects.dtypes import Array, spec_of
from msir.dialects.ge.unknowns import is_fixed
from msir.dialects.symbols import symbols_in
from msir.lowering.rewriting import is_pure
from msir.runtime.tensor import dispatch, rules, wrap
from msir.runtime.tensor.graph import building

_READ_ONLY_THE_SHAPE = frozenset({"ge.Shape", "ge.Size", "ge.ZerosLike", "ge.OnesLike"})


def reads_only_a_known_shape(op: ge.Operator) -> bool:
    return op.name in _READ_ONLY_THE_SHAPE and is_fixed(spec_of(op.operands[0].type))


def can_compute(op: ge.Operator) -> bool:
    return (
        (type(op) in rules.kernel or type(op) in rules.composite)
        and is_pure(op)
        and op.name != "ge.Variable"
        and all(spec_of(type).dtype.storage for type in (*op.operand_types, *op.result_types))
    )


def depends_on_data(value: SSAValue) -> bool:
    """Whether `value` would be unknown even if every shape were known."""
    seen, pending = {value}, [value]
    while pending:
        op = pending.pop().owner
        if not isinstance(op, ge.Operator) or not can_compute(op):
            return True
        if op.name not in _READ_ONLY_THE_SHAPE:
            pending += set(op.operands) - seen
            seen.update(op.operands)
    return False


class KnownValues:
    """A memoised constant evaluator, so that querying every value of a graph takes linear time."""

    def __init__(self) -> None:
        self._arrays: dict[SSAValue, Array | None] = {}

    def __getitem__(self, wanted: SSAValue) -> Array | None:
        arrays, pending = self._arrays, [wanted]
        while pending:
            value = pending[-1]
            op = value.owner
            if value in arrays:
                pending.pop()
            elif isinstance(op, ge.Const):
                arrays[value] = ge.constant_value(value)
            elif not isinstance(op, ge.Operator) or not can_compute(op) or symbols_in(op):
                arrays[value] = None
            elif reads_only_a_known_shape(op):
                shape, dtype = spec_of(op.operands[0].type)
                placeholder = np.broadcast_to(np.zeros((), dtype.numpy), shape)
                self._compute(op, {op.operands[0]: placeholder})
            elif any(operand in arrays and arrays[operand] is None for operand in op.operands):
                arrays[value] = None
            elif missing := [operand for operand in op.operands if operand not in arrays]:
                pending.append(missing[0])
            else:
                self._compute(op, {x: a for x in op.operands if (a := arrays[x]) is not None})
        return arrays[wanted]

    def _compute(self, op: ge.Operator, arrays: dict[SSAValue, Array]) -> None:
        node = op.unresolved_node()
        for port in op.inputs:
            if port.static and (value := node.inputs[port.name]) is not None:
                node.inputs[port.name] = op.static_value(arrays[value])
        with building(None):
            results = dispatch.evaluate(node.map(lambda value: wrap(arrays[value])))
            self._arrays.update(zip(op.results, (result._array() for result in results)))
