"""Rewriting a module in the operators that have a writer."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects.builtin import ModuleOp

from msir.dialects import ge
from msir.dialects.dtypes import Spec
from msir.lowering.exporters.air.portable import RESTATEMENTS
from msir.lowering.exporters.mindir.division import exact_division, is_integer_division
from msir.lowering.exporters.mindir.writers import WRITERS
from msir.lowering.exporters.onnx.expansions import expansion
from msir.lowering.ge_passes.decompose import expand, is_composite
from msir.lowering.rewriting import operators, result_specs, rewrite
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply


def has_writer(op: ge.Operator) -> bool:
    found = WRITERS.get(type(op))
    return (
        found is not None
        and found.when(op.typed_node())
        and not is_integer_division(op)
        and not any(y.uses for y in op.results[1:])
    )


def decompose(module: ModuleOp) -> None:
    """Expand one level at a time, so that the operators which MindSpore has stay whole."""
    while [op for op in operators(module) if not has_writer(op) and _expanded(op)]:
        pass


def _expanded(op: ge.Operator) -> bool:
    kind, results = type(op), result_specs(op)
    if kind is ge.Contract:
        return rewrite(op, lambda node: node.call(_contraction, results=results))
    if is_integer_division(op):
        return rewrite(op, exact_division)
    if is_composite(op.node()):
        expand(op)
        return True
    tables = [table for table in (expansion, RESTATEMENTS) if kind in table]
    return bool(tables) and rewrite(op, lambda node: node.call(tables[0][kind], results=results))


def _contraction(node: ge.Node, equation: str, results: Sequence[Spec]) -> Tensor:
    """MindSpore has no Einsum for the CPU."""
    terms, _, output = equation.partition("->")
    labels, operands = terms.split(","), [x.astype(results[0].dtype) for x in node.operands]
    extents = {axis: n for term, x in zip(labels, operands) for axis, n in zip(term, x.shape)}

    def arranged(at: int, *groups: Sequence[str]) -> Tensor:
        """An operand with one axis for each group of letters. It is 1 long where it lacks one."""
        term = labels[at]
        order = [term.index(axis) for group in groups for axis in group if axis in term]
        shape = [prod(extents[axis] for axis in group if axis in term) for group in groups]
        y: Tensor = operands[at].transpose(order).reshape(shape)
        return y

    summed = [axis for axis in extents if axis not in output]
    if not (results[0].dtype.is_float and all(x.size for x in operands)):
        products = apply(ge.Mul, arranged(0, *output, *summed), arranged(1, *output, *summed))
        axes = tuple(range(len(output), len(extents)))
        return apply(ge.ReduceSum, products, axes) if axes else products
    left, right = labels
    batch = [axis for axis in output if axis in left and axis in right]
    rows = [axis for axis in output if axis not in right]
    columns = [axis for axis in output if axis not in left]
    y = apply(ge.BatchMatMul, arranged(0, batch, rows, summed), arranged(1, batch, summed, columns))
    found = [*batch, *rows, *columns]
    y = y.reshape([extents[axis] for axis in found])
    return y.transpose([found.index(axis) for axis in output]) if output else y
