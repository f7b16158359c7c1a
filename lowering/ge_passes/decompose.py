"""`ge-decompose`"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from msir.dialects import ge
from msir.dialects.diagnostics import located
from msir.dialects.dtypes import Spec, spec_of
from msir.lowering.rewriting import operators, result_specs, rewrite, tensor_of, value_of
from msir.runtime import dispatch, rules
from msir.runtime.graph import Graph


@dataclass(frozen=True)
class Decompose(ModulePass):
    """Replace each composite operator by its definition, until only core operators are left."""

    name = "ge-decompose"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for operator in operators(op):
            with located(operator.location):
                if type(operator) in rules.composite and is_composite(operator.node()):
                    expand(operator, CoreGraph)


class CoreGraph(Graph):
    """Stages the definition of a composite instead of the operator."""

    def emit(self, node: ge.Node, results: Sequence[Spec]) -> Sequence[SSAValue]:
        if not is_composite(node):
            return super().emit(node, results)
        return [value_of(result) for result in dispatch.expand(node.map(tensor_of), results)]


def is_composite(node: ge.Node) -> bool:
    return node.operator in rules.composite and rules.is_composite(
        node.map(lambda value: spec_of(value.type))
    )


def expand(op: ge.Operator, kind: type[Graph] = Graph) -> None:
    rewrite(op, lambda node: dispatch.expand(node, result_specs(op)), kind)
