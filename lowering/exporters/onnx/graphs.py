"""Writing a block of `ge` and `scf` ops as the nodes of an ONNX graph."""

from collections.abc import Sequence

import onnx
from onnx import helper
from xdsl.dialects import func, scf
from xdsl.dialects import tensor as tensor_dialect
from xdsl.ir import Block, Operation, SSAValue

import msir.lowering.exporters.onnx.writers  # noqa: F401
from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Spec, spec_of
from msir.dialects.locations import located
from msir.dialects.symbolic import Dim, ShapeEnv, polynomial_of, symbol
from msir.dialects.symbolic.binding import binding_axes
from msir.dialects.symbolic.environment import comparison_text
from msir.lowering.exporters.onnx.builder import WRITERS, GraphBuilder, NamedValue, compute_dtype
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.onnx.types import type_of
from msir.lowering.rewriting import terminator

_COUNT, _FLAG = Spec((), t.I64), Spec((), t.BOOL)


def has_writer(op: ge.Operator) -> bool:
    found = WRITERS.get(type(op))
    return (
        found is not None
        and found.when(op.typed_node())
        and not any(y.uses for y in op.results[1:])
    )


def declared(values: Sequence[NamedValue]) -> list[onnx.ValueInfoProto]:
    return [helper.make_value_info(value.name, type_of(value.spec)) for value in values]


class GraphWriter:
    """One ONNX graph being written.

    ONNX has no assertions, so one becomes a Gather that gives 0 or fails. `checked` sums them,
    and the model's first output depends on that, so that no runtime drops them.
    """

    def __init__(self, outer: "GraphWriter | None" = None) -> None:
        self.b: GraphBuilder = GraphBuilder(outer.b if outer else None)
        self._values: dict[SSAValue, NamedValue] = outer._values if outer else {}
        self.checked: str | None = None

    def write(self, block: Block, arguments: Sequence[NamedValue]) -> list[NamedValue]:
        """Write the ops of `block`, and give the operands of its terminator."""
        self._values.update(zip(block.args, arguments, strict=True))
        for op in list(block.ops)[:-1]:
            with located(op.location):
                results = self._results(op, [self._values[x] for x in op.operands])
            self._values.update(zip(op.results, results))
        return [self._values[value] for value in terminator(block).operands]

    def finish(
        self, name: str, inputs: Sequence[NamedValue], outputs: Sequence[NamedValue]
    ) -> onnx.GraphProto:
        outputs = [NamedValue(self.b("Identity", y.name), y.spec) for y in outputs]
        return helper.make_graph(self.b.nodes, name, declared(inputs), declared(outputs))

    def _results(self, op: Operation, operands: list[NamedValue]) -> list[NamedValue]:
        match op:
            case tensor_dialect.ExtractOp() if len(operands) == 1:
                return operands
            case scf.IfOp():
                return self._branch(op, *operands)
            case scf.WhileOp():
                return self._loop(op, operands)
            case ge.Assert():
                self.require(operands[0].name)
                return []
            case ge.BindExtent():
                self.b.extents[polynomial_of(op.node().attrs["extent"])] = operands[0].name
                return []
            case ge.Operator() if has_writer(op):
                return [self._operator(op)]
            case func.CallOp():
                raise unsupported("exporting a recursive function")
            case ge.StackNew() | ge.StackPush() | ge.StackPop():
                raise unsupported("exporting the gradient of a loop")
        raise unsupported(f"exporting {op.name}")

    def _operator(self, op: ge.Operator) -> NamedValue:
        found, result = WRITERS[type(op)], spec_of(op.result_types[0])

        def operand(value: SSAValue) -> NamedValue:
            name, spec = self._values[value]
            dtype = compute_dtype(spec.dtype) if found.widens else spec.dtype
            return NamedValue(self.b.cast(name, spec.dtype, dtype), spec.cast(dtype))

        if not result.size:
            return NamedValue(
                self.b.reshape(self.b.constant([], result.dtype), result.shape), result
            )
        wide = result.cast(compute_dtype(result.dtype)) if found.widens else result
        name = found.function(self.b, op.node().map(operand), wide)
        return NamedValue(self.b.cast(name, wide.dtype, result.dtype), result)

    def require(self, condition: str, text: str = "") -> None:
        """Fail the run unless a Bool scalar holds. Runtimes name the node, so `text` is its name."""
        index = self.b.cast(self.b("Not", condition), t.BOOL, t.I64)
        zero = self.b("Gather", self.b.constant([0]), index)
        if text:
            self.b.nodes[-1].name = self.b.fresh(text) if text in self.b.names else text
            self.b.names.add(text)
        self._check(zero)

    def bind_symbols(self, env: ShapeEnv, inputs: Sequence[NamedValue]) -> None:
        """Read the symbols from the shapes of the inputs, and check all that is assumed of them."""
        b, binding = self.b, set()

        def size(position: int, axis: int) -> str:
            return b("Gather", b("Shape", inputs[position].name), b.constant(axis))

        for name, factor, offset, *place in binding_axes([x.spec.shape for x in inputs]):
            if symbol(name) not in b.extents:
                found = size(*place)
                if (factor, offset) == (1, 0):
                    binding.add(tuple(place))
                else:
                    found = b("Div", b("Sub", found, b.constant(offset)), b.constant(factor))
                b.extents[symbol(name)] = found
        for position, x in enumerate(inputs):
            for axis, extent in enumerate(x.spec.shape):
                if type(extent) is Dim and (position, axis) not in binding:
                    is_equal = b("Equal", size(position, axis), b.integers(extent))
                    self.require(is_equal, f"axis {axis} of {x.name} must be {extent}")
        for p, relation in env.guards():
            if relation == ">=" and p in map(symbol, env.facts.symbols):
                continue
            value, zero = b.extent(p), b.constant(0)
            fails = b("Less" if relation == ">=" else "Equal", value, zero)
            self.require(b("Not", fails), f"this model needs {comparison_text(p, relation)}")

    def _check(self, zero: str) -> None:
        self.checked = zero if self.checked is None else self.b("Add", self.checked, zero)

    def _checks(self) -> NamedValue:
        return NamedValue(self.checked or self.b.constant(0), _COUNT)

    def _control(
        self, op: Operation, operator: str, *inputs: str, **graphs: onnx.GraphProto
    ) -> list[NamedValue]:
        """The subgraphs give the results of `op`, and then their checks."""
        *results, checks = self.b.several(len(op.results) + 1, operator, *inputs, **graphs)
        if any(isinstance(inner, ge.Assert) for inner in op.walk()):
            self._check(checks)
        return [NamedValue(name, spec_of(type)) for name, type in zip(results, op.result_types)]

    def _branch(self, op: scf.IfOp, condition: NamedValue) -> list[NamedValue]:
        arms = {}
        for name, region in (("then_branch", op.true_region), ("else_branch", op.false_region)):
            arm = GraphWriter(self)
            results = arm.write(region.block, []) if region.blocks else []
            arms[name] = arm.finish(name, [], [*results, arm._checks()])
        return self._control(op, "If", condition.name, **arms)

    def _loop(self, op: scf.WhileOp, initial: list[NamedValue]) -> list[NamedValue]:
        """ONNX's body ends with the test for the next iteration, so the test is written twice."""
        condition, *state = self.write(op.before_region.block, initial)
        body = GraphWriter(self)
        specs = (_COUNT, _FLAG, *(x.spec for x in state), _COUNT)
        inputs = [NamedValue(self.b.fresh("carried"), spec) for spec in specs]
        _iteration, _keep_going, *carried, checked = inputs
        body.checked = checked.name
        results = body.write(op.before_region.block, body.write(op.after_region.block, carried))
        graph = body.finish("body", inputs, [*results, body._checks()])
        return self._control(
            op, "Loop", "", condition.name, *(x.name for x in state), self.b.constant(0), body=graph
        )
