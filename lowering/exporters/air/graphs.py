"""A `ge` module as the records of a GE graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects import tensor as tensor_dialect
from xdsl.dialects.builtin import ModuleOp, NameLoc
from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.diagnostics import Position
from msir.dialects.dtypes import Array, Spec, spec_of, spec_of_array
from msir.dialects.ge.control import If, While
from msir.dialects.ge.inference import IMAGE_PORTS, format_of
from msir.dialects.locations import locate, located, positions
from msir.dialects.signature import Slot, entry_function, signature_of
from msir.dialects.symbolic import Dim, ShapeEnv, guarding, polynomial_of, symbol
from msir.dialects.symbolic.binding import binding_axes
from msir.dialects.symbolic.environment import comparison_text
from msir.dialects.symbols import declared_symbols, settle
from msir.lowering.compiling import compiling
from msir.lowering.exporters.air.portable import is_portable, make_portable
from msir.lowering.exporters.air.scopes import EXTENT, Names, Scope, Value
from msir.lowering.ge_passes.dce import EliminateDeadCode
from msir.lowering.ge_passes.inline import Inline
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.ge.records import GraphDef
from msir.lowering.rewriting import result_specs, terminator
from msir.runtime.tensor.graph import building

_WRITTEN_SPECIALLY = (ge.Assert, ge.BindExtent, ge.Dims, ge.Iota)
_READ_A_FORMAT = ("Resize", "LRN", "AscendDequant")
"""How the names begin of the operators that depend on a format and have no `data_format`."""


def graph_of(
    module: ModuleOp,
    weights: Mapping[str, Array],
    name: str,
    source_inputs: Sequence[str] | None = None,
) -> GraphDef:
    """`module` has been through `to-ge` or comes from an importer, and is rewritten.

    With `source_inputs`, which names the Data, the nodes keep the names of the imported model's.
    """
    with compiling(), building(None), guarding(None):
        Inline().apply(Context(), module)
        make_portable(module)
        settle(module)
        EliminateDeadCode().apply(Context(), module)
        _check_operators(main := entry_function(module))
        env = declared_symbols(module) or ShapeEnv()
        return _main_graph(main, env, weights, name, source_inputs)


def _source_names(main: func.FuncOp) -> dict[Operation, str]:
    """Of the ops that an imported node became, the last gives its result, and takes its name."""
    last = {op.location.desc.data: op for op in main.walk() if isinstance(op.location, NameLoc)}
    return {op: name for name, op in last.items()}


def _obstacle(op: Operation) -> str | None:
    match op:
        case func.CallOp():
            return "a recursive function"
        case ge.StackNew() | ge.StackPush() | ge.StackPop():
            return "the gradient of a loop"
        case ge.Operator() if not is_portable(op) and not isinstance(op, _WRITTEN_SPECIALLY):
            return type(op).__name__
    return None


def _check_operators(main: func.FuncOp) -> None:
    if refused := [op for op in main.walk() if _obstacle(op)]:
        listed = " and ".join(dict.fromkeys(filter(None, map(_obstacle, refused))))
        raise locate(unsupported(f"exporting {listed} to AIR"), refused[0].location)


def _main_graph(
    main: func.FuncOp,
    env: ShapeEnv,
    weights: Mapping[str, Array],
    name: str,
    source_inputs: Sequence[str] | None,
) -> GraphDef:
    slots, result_slots = signature_of(main)
    writer = _Writer({} if source_inputs is None else _source_names(main))
    reserved = [*writer.names.values(), *weights, *(source_inputs or ())]
    scope = Scope(Names(reserved), Position(name, 0, 0))
    inputs = [
        scope.data(at, slot.spec, source_inputs[at] if source_inputs else f"input_{at}")
        for at, slot in enumerate(slot for slot in slots if not slot.weight)
    ]
    _bind_symbols(scope, env, inputs)
    supply, updated = iter(inputs), {slot.weight for slot in result_slots}
    variables: dict[str, tuple[Value, Value]] = {}
    for slot, argument in zip(slots, main.args):
        if not slot.weight:
            writer.values[argument] = next(supply)
        elif slot.weight in updated:
            attrs = {"value": _weight(slot, weights)}
            (variable,) = scope.add(ge.Variable, {}, [slot.spec], attrs, name=slot.weight)
            # All readers take this copy, which a control edge orders before the update.
            (writer.values[argument],) = scope.add(ge.Identity, {"x": variable}, [slot.spec])
            variables[slot.weight] = variable, writer.values[argument]
        elif argument.uses:
            writer.values[argument] = scope.constant(_weight(slot, weights), slot.weight)
    results = writer.block(scope, main.body.block)
    for slot, value in zip(result_slots, results):
        if slot.weight:
            variable, read = variables[slot.weight]
            scope.add(ge.Assign, {"ref": variable, "value": value}, [slot.spec], after=[read])
    return scope.finish(name, [y for slot, y in zip(result_slots, results) if not slot.weight])


def _weight(slot: Slot, weights: Mapping[str, Array]) -> Array:
    if slot.weight is None or slot.weight not in weights:
        raise ValueError(f"the weight '{slot.weight}' has no value; give it with --weights")
    if (spec := spec_of_array(weights[slot.weight])) != slot.spec:
        raise ValueError(f"the weight '{slot.weight}' must be {slot.spec}, got {spec}")
    return weights[slot.weight]


def _bind_symbols(scope: Scope, env: ShapeEnv, inputs: Sequence[Value]) -> None:
    """Read the symbols from the shapes of the inputs, and assert all that is assumed of them."""

    def size(position: int, axis: int) -> Value:
        x = inputs[position]
        (shape,) = scope.add(
            ge.Shape, {"x": x}, [Spec((x.spec.ndim,), t.I64)], {"dtype": t.I64.code}
        )
        wired = {"x": shape, "indices": scope.extent(axis), "axis": scope.extent(0)}
        return scope.add(ge.GatherV2, wired, [EXTENT])[0]

    def require(operator: type[ge.Operator], a: Value, b: Value, message: str) -> None:
        attrs = {"error": "ValueError", "format": message}
        scope.add(ge.Assert, {"condition": scope.binary(operator, a, b)}, [], attrs)

    exact = set()
    for name, factor, offset, *place in binding_axes([x.spec.shape for x in inputs]):
        if symbol(name) not in scope.extents:
            found = size(*place)
            if (factor, offset) == (1, 0):
                exact.add(tuple(place))
            else:
                found = scope.binary(ge.Sub, found, scope.extent(offset))
                found = scope.binary(ge.FloorDiv, found, scope.extent(factor))
            scope.extents[symbol(name)] = found
    for position, x in enumerate(inputs):
        for axis, extent in enumerate(x.spec.shape):
            if type(extent) is Dim and (position, axis) not in exact:
                message = f"axis {axis} of {x.output.node} must be {extent}"
                require(ge.Equal, size(position, axis), scope.extent(extent), message)
    for p, relation in env.guards():
        if relation != ">=" or p not in map(symbol, env.facts.symbols):
            operator = ge.GreaterEqual if relation == ">=" else ge.NotEqual
            message = f"this model needs {comparison_text(p, relation)}"
            require(operator, scope.extent(p), scope.extent(0), message)


@dataclass
class _Writer:
    names: Mapping[Operation, str]
    values: dict[SSAValue, Value] = field(default_factory=dict)

    def block(self, scope: Scope, block: Block) -> list[Value]:
        """Write the ops of `block`, and give the operands of its terminator."""
        for op in list(block.ops)[:-1]:
            scope.position = next(iter(positions(op.location)), scope.position)
            with located(op.location):
                self.values.update(zip(op.results, self._results(scope, op)))
        return [self.values[value] for value in terminator(block).operands]

    def _results(self, scope: Scope, op: Operation) -> Sequence[Value]:
        operands = [self.values[value] for value in op.operands]
        match op:
            case tensor_dialect.ExtractOp() | ge.Data() if len(operands) == 1:
                return operands
            case scf.IfOp():
                return self._branch(scope, op, *operands)
            case scf.WhileOp():
                return self._loop(scope, op, operands)
            case ge.BindExtent():
                scope.extents[polynomial_of(op.node().attrs["extent"])] = operands[0]
                return []
            case ge.Dims():
                return [_dims(scope, op.node().attrs["values"], result_specs(op)[0])]
            case ge.Iota():
                bounds = map(scope.extent, (0, op.node().attrs["count"], 1))
                wired = dict(zip(("start", "limit", "delta"), bounds))
                return scope.add(ge.Range, wired, result_specs(op))
            case ge.Operator():
                node = op.unresolved_node()
                ports = {
                    port.name: [*map(self.values.__getitem__, values)]
                    if port.kind == "dynamic"
                    else self.values[values[0]]
                    for port, values in op.ports()
                    if values
                }
                name, formats = self.names.get(op, ""), _formats(node)
                return scope.add(
                    type(op), ports, result_specs(op), node.attrs, name=name, formats=formats
                )
        raise unsupported(f"exporting {op.name} to AIR")

    def _branch(self, scope: Scope, op: scf.IfOp, condition: Value) -> list[Value]:
        captured: list[Value] = []
        arms = []
        for name, region in (("then_branch", op.true_region), ("else_branch", op.false_region)):
            arm = scope.inner(captured)
            arms.append(arm.finish(name, self.block(arm, region.block) if region.blocks else []))
        return scope.add(
            If, {"cond": condition, "input": captured}, result_specs(op), subgraphs=arms
        )

    def _loop(self, scope: Scope, op: scf.WhileOp, initial: Sequence[Value]) -> list[Value]:
        """The state begins with the condition, which the body computes for the next iteration."""

        def run(scope: Scope, block: Block, arguments: Sequence[Value]) -> list[Value]:
            self.values.update(zip(block.args, arguments, strict=True))
            return self.block(scope, block)

        before, after = op.before_region.block, op.after_region.block
        inputs = run(scope, before, initial)
        specs = [inputs[0].spec, *result_specs(op)]
        cond, body = (scope.inner(inputs, len(specs)) for _ in range(2))
        carried = [body.data(at, spec) for at, spec in enumerate(specs)]
        state = [*map(body.local, run(body, before, run(body, after, carried[1:])))]
        specs += [x.spec for x in inputs[len(specs) :]]
        invariants = [body.data(at, specs[at]) for at in range(len(state), len(specs))]
        subgraphs = [
            cond.finish("cond", [cond.data(0, specs[0])]),
            body.finish("body", [*state, *invariants]),
        ]
        return scope.add(While, {"input": inputs}, specs, subgraphs=subgraphs)[1 : len(state)]


def _dims(scope: Scope, values: Sequence[int], spec: Spec) -> Value:
    items = [*map(scope.extent, values)]
    y = items[0]
    if spec.ndim:
        (y,) = scope.add(ge.Pack, {"x": items}, [Spec((len(items),), t.I64)], {"N": len(items)})
    if spec.ndim > 1:
        shape = scope.constant(ge.extent_array(spec.shape))
        (y,) = scope.add(ge.Reshape, {"x": y, "shape": shape}, [spec.cast(t.I64)])
    if spec.dtype is not t.I64:
        (y,) = scope.add(ge.Cast, {"x": y}, [spec], {"dst_type": spec.dtype.code})
    return y


def _formats(node: ge.Node) -> Mapping[str, str]:
    """In a graph an input inherits its producer's format, so each one that matters is spelt out."""
    kind = node.operator.__name__
    if "data_format" not in node.attrs and not kind.startswith(_READ_A_FORMAT):
        return node.formats
    gives_the_image = kind in ("Conv2DBackpropInput", "Conv3DBackpropInput")
    layout = format_of(node, "y" if gives_the_image else node.wired()[0][0].name)
    stated = {port: format for port, format in node.formats.items() if format != "ND"}
    images = {
        port.name: layout
        for port, value in node.wired()
        if port.name in IMAGE_PORTS and spec_of(value.type).ndim >= 4
    }
    return {"filter": "HWCN" if kind.startswith("Depthwise") else layout} | images | stated
