"""`ge-decompose`"""

from collections.abc import Sequence
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Spec, spec_of
from msir.dialects.ge.unknowns import is_known
from msir.dialects.locations import located
from msir.dialects.symbols import settle
from msir.lowering.ge_passes.expansions import Expansions
from msir.lowering.ge_passes.foreign import expand_all_foreign, expand_foreign
from msir.lowering.rewriting import operators, result_specs, rewrite, tensor_of, value_of
from msir.runtime.tensor import dispatch, rules
from msir.runtime.tensor.graph import Graph


class Decompose(ModulePass):
    """Expand each composite operator into its definition, until only core operators are left.

    Expects `ge`, and skips operators with unknown extents. Refuses a loaded operator without a
    definition. A definition may add guards on symbolic extents.

    Before:

        func.func @main(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) -> tensor<2x4xf32> {
          %y = ge.MatMul(x1 = %a, x2 = %b) : tensor<2x4xf32>
          func.return %y : tensor<2x4xf32>
        }

    After:

        func.func @main(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) -> tensor<2x4xf32> {
          %y = ge.Contract(x1 = %a, x2 = %b) {equation = "ik,kj->ij"} : tensor<2x4xf32>
          func.return %y : tensor<2x4xf32>
        }
    """

    name = "ge-decompose"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        expand_all_foreign(op)
        expansions = Expansions(CoreGraph)
        for operator in operators(op):
            with located(operator.location):
                if not operator.has_meaning():
                    raise without_meaning(type(operator))
                if type(operator) not in rules.composite or not _can_expand(operator):
                    continue
                if rules.is_built_in(rules.composite[type(operator)]):
                    expansions.expand(
                        operator, partial(dispatch.expand, specs=result_specs(operator))
                    )
                else:
                    expand(operator, CoreGraph)
        settle(op)


def _can_expand(op: ge.Operator) -> bool:
    """A definition would take the -1 of a bare `?` for an extent."""
    node, specs = op.node(), (spec_of(value.type) for value in (*op.operands, *op.results))
    return all(map(is_known, specs)) and is_composite(node)


def without_meaning(operator: type[ge.Operator]) -> NotImplementedError:
    name = operator.__name__
    if operator.header is None:
        return refusal(NotImplementedError(f"{name} needs a static method `infer`"))
    error = NotImplementedError(f"{name} has a prototype, from {operator.header}, but no meaning")
    return refusal(error, f'give it one with @ge.define("{name}")')


class CoreGraph(Graph):
    """Stages the definition of a composite instead of the operator."""

    def emit(self, node: ge.Node, results: Sequence[Spec]) -> Sequence[SSAValue]:
        if not is_composite(node):
            return super().emit(node, results)
        return [value_of(result) for result in dispatch.expand(node.map(tensor_of), results)]


def is_composite(node: ge.Node) -> bool:
    if node.operator not in rules.composite:
        return False
    return rules.is_composite(node.map(lambda value: spec_of(value.type)))


def expand(op: Operation, kind: type[Graph] = Graph) -> None:
    if isinstance(op, ge.Operator):
        rewrite(op, lambda node: dispatch.expand(node, result_specs(op)), kind)
    else:
        expand_foreign(op, kind)
