"""`ge-cse`"""

from collections.abc import Hashable

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DenseIntOrFPElementsAttr, DictionaryAttr, ModuleOp
from xdsl.ir import Attribute, Block, Operation
from xdsl.passes import ModulePass

from msir.dialects import ge
from msir.dialects.dtypes import spec_of
from msir.dialects.ge.attributes import decode
from msir.dialects.symbolic.syntax import ExtentAttr
from msir.lowering.rewriting import is_pure, replace


class EliminateCommonSubexpressions(ModulePass):
    """Eliminate common subexpressions: replace an operator by an equal one that dominates it.

    Expects `ge`. Leaves no two pure operators or Asserts with equal operands, attributes and types,
    of which one dominates the other. Attributes are compared exactly, so 0.0 and -0.0 differ.

    Before:

        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %a = ge.Sin(x = %x) : tensor<2xf32>
          %b = ge.Sin(x = %x) : tensor<2xf32>
          %y = ge.Add(x1 = %a, x2 = %b) : tensor<2xf32>
          func.return %y : tensor<2xf32>
        }

    After:

        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %a = ge.Sin(x = %x) : tensor<2xf32>
          %y = ge.Add(x1 = %a, x2 = %a) : tensor<2xf32>
          func.return %y : tensor<2xf32>
        }
    """

    name = "ge-cse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _merge(op.body.block, {})


def _merge(block: Block, known: dict[Hashable, Operation]) -> None:
    added = []
    for op in list(block.ops):
        for region in op.regions:
            for inner in region.blocks:
                _merge(inner, {} if isinstance(op, func.FuncOp) else known)
        # An Assert is redundant if an equal one dominates it.
        if not isinstance(op, ge.Operator) or not (is_pure(op) or isinstance(op, ge.Assert)):
            continue
        written = sorted((op.properties | op.attributes).items())
        key = type(op), tuple(op.operands), *((name, _exact(value)) for name, value in written)
        earlier = known.setdefault(key, op)
        if earlier is op:
            added.append(key)
        elif earlier.result_types == op.result_types:
            replace(op, earlier.results)
    for key in added:
        del known[key]


def _exact(attribute: Attribute) -> Hashable:
    """A key that keeps 0.0 and -0.0 apart."""
    if isinstance(attribute, DenseIntOrFPElementsAttr):
        return spec_of(attribute.type), attribute.data.data
    if isinstance(attribute, ArrayAttr):
        return tuple(map(_exact, attribute.data))
    if isinstance(attribute, DictionaryAttr):
        return frozenset((name, _exact(value)) for name, value in attribute.data.items())
    return attribute if isinstance(attribute, ExtentAttr) else repr(decode(attribute))
