"""`ge-insert-casts`"""

from collections import defaultdict
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType, spec_of
from msir.dialects.verifier import verify
from msir.lowering.rewriting import before
from msir.runtime.functions.promotion import common_dtype
from msir.runtime.tensor.graph import Graph

_PREFERRED = (t.I32, t.I64, t.F32, t.F64, t.C64, t.C128)


@dataclass(frozen=True)
class InsertCasts(ModulePass):
    """Insert the Casts without which operators do not verify.

    Expects `ge` that may break the rules on dtypes, so it must be the first pass. Inputs that must
    agree are promoted as in MindSpore, and a dtype that the operator does not take is widened to
    one that it does. Leaves verified IR; any other fault is an error.

    Before:

        func.func @main(%x: tensor<2xf32>, %n: tensor<2xi32>) -> tensor<2xf32> {
          %y = ge.Mul(x1 = %x, x2 = %n) : tensor<2xf32>
          func.return %y : tensor<2xf32>
        }

    After:

        func.func @main(%x: tensor<2xf32>, %n: tensor<2xi32>) -> tensor<2xf32> {
          %cast = ge.Cast(x = %n) {dst_type = 0} : tensor<2xf32>
          %y = ge.Mul(x1 = %x, x2 = %cast) : tensor<2xf32>
          func.return %y : tensor<2xf32>
        }
    """

    name = "ge-insert-casts"
    verifies_input: ClassVar[bool] = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        verify(op, _repair)


def _repair(op: Operation) -> None:
    if isinstance(op, ge.Operator) and all(isinstance(x, TensorType) for x in op.operand_types):
        wired = [(port.name, value) for port, values in op.ports() for value in values]
        with before(op) as graph:
            op.operands = with_casts(graph, type(op), wired)


def with_casts(
    graph: Graph, operator: type[ge.Operator], wired: Sequence[tuple[str, SSAValue]]
) -> list[SSAValue]:
    """Insert the Casts that these (port, operand) pairs need, and return the new operands."""
    values = [value for _, value in wired]
    groups = defaultdict(list)
    for at, (port, _) in enumerate(wired):
        if port not in operator.in_place or port in operator.groups:
            groups[operator.groups.get(port, at)].append(at)
    casts: dict[tuple[SSAValue, DType], SSAValue] = {}
    for members in groups.values():
        dtypes = [spec_of(values[at].type).dtype for at in members]
        allowed = frozenset.intersection(
            *(frozenset(operator.accepted[wired[at][0]]) for at in members)
        )
        # An operand that is updated in place keeps its dtype.
        fixed = [dtype for at, dtype in zip(members, dtypes) if wired[at][0] in operator.in_place]
        target = fixed[0] if fixed else _target(dtypes, allowed)
        for at, dtype in zip(members, dtypes):
            if target is not None and dtype is not target:
                if (key := (values[at], target)) not in casts:
                    node = ge.Node.of(ge.Cast, [values[at]], {"dst_type": target.code})
                    (casts[key],) = graph.emit(node, [spec_of(values[at].type).cast(target)])
                values[at] = casts[key]
    return values


def _target(dtypes: Sequence[DType], allowed: Set[DType]) -> DType | None:
    if not all(dtype in t.ORDINARY and dtype.storage for dtype in dtypes):
        return None
    with suppress(TypeError):
        common = reduce(common_dtype, dtypes)
        if common in allowed:
            return common
        # As in promotion, any float is wide enough for an integer.
        for dtype in _PREFERRED:
            wide = np.can_cast(common.numpy, dtype.numpy) or (dtype.is_float and common.is_integer)
            if wide and dtype in allowed:
                return dtype
    return None
