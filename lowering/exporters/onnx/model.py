"""A `ge` module as an ONNX model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata

import onnx
from onnx import checker, helper
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from msir.dialects import ge
from msir.dialects.dtypes import Array, spec_of_array
from msir.dialects.ge.shapes import normal_axis
from msir.dialects.ge.unknowns import is_known
from msir.dialects.signature import Slot, entry_function, signature_of
from msir.dialects.symbolic import ShapeEnv, guarding
from msir.dialects.symbols import declared_symbols, settle
from msir.lowering.compiling import compiling
from msir.lowering.exporters.onnx.builder import OPSET, GraphBuilder, NamedValue
from msir.lowering.exporters.onnx.expansions import expansion
from msir.lowering.exporters.onnx.graphs import GraphWriter, declared, has_writer
from msir.lowering.ge_passes.dce import EliminateDeadCode
from msir.lowering.ge_passes.decompose import expand, is_composite
from msir.lowering.ge_passes.inline import Inline
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.onnx.graphs import walk_nodes
from msir.lowering.importers.onnx.types import proto_of
from msir.lowering.rewriting import operators, rewrite
from msir.runtime.tensor.graph import building


@dataclass(frozen=True)
class Interface:
    """How a model presents its inputs, its outputs and its weights."""

    input_names: Sequence[str] = ()
    output_names: Sequence[str] = ()
    axis_names: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    stores_weights: bool = True
    lists_weights: bool = False
    """Whether weights that it stores are inputs too, which a caller may then override."""


def _decompose(module: ModuleOp) -> None:
    """Expand composites, one level at a time, until ONNX has a spelling for what is left."""
    while pending := [op for op in operators(module) if not has_writer(op) and _can_expand(op)]:
        for op in pending:
            if is_composite(op.node()):
                expand(op)
            else:
                rewrite(op, lambda node: node.call(expansion[node.operator]))


def _can_expand(op: ge.Operator) -> bool:
    return type(op) in expansion or is_composite(op.node())


def _check_signature(main: func.FuncOp) -> None:
    arguments, results = signature_of(main)
    if updated := [slot.weight for slot in results if slot.weight]:
        raise unsupported(
            f"exporting a network that updates '{updated[0]}'", "call set_train(False) first"
        )
    if not results:
        raise unsupported("exporting a function without results")
    if not all(is_known(slot.spec) for slot in (*arguments, *results)):
        raise unsupported("exporting a result whose extents cannot be inferred")


def _weight(slot: Slot, name: str, weights: Mapping[str, Array]) -> onnx.TensorProto:
    if slot.weight is None or slot.weight not in weights:
        raise ValueError(f"the weight '{slot.weight}' has no value; give it with --weights")
    if (spec := spec_of_array(weights[slot.weight])) != slot.spec:
        raise ValueError(f"the weight '{slot.weight}' must be {slot.spec}, got {spec}")
    return proto_of(weights[slot.weight], name)


def names_for(stem: str, count: int, given: Sequence[str]) -> list[str]:
    if len(given) > count:
        raise ValueError(f"the model has {count} {stem}(s), but {len(given)} names are given")
    return [*given, *(f"{stem}_{at}" for at in range(len(given), count))]


def _named(b: GraphBuilder, slots: Sequence[Slot], inputs: Sequence[str]) -> Iterator[NamedValue]:
    supply = iter(inputs)
    for slot in slots:
        name = slot.weight or next(supply)
        if slot.weight and name in b.names:
            name = b.fresh(name)
        b.names.add(name)
        yield NamedValue(name, slot.spec)


def _graph_of(
    main: func.FuncOp, env: ShapeEnv, weights: Mapping[str, Array], interface: Interface
) -> onnx.GraphProto:
    slots, result_slots = signature_of(main)
    input_names = names_for("input", sum(not slot.weight for slot in slots), interface.input_names)
    output_names = names_for("output", len(result_slots), interface.output_names)
    outputs = [NamedValue(name, slot.spec) for name, slot in zip(output_names, result_slots)]
    writer = GraphWriter()
    b = writer.b
    b.names.update(input_names, output_names)
    if len(b.names) != len(input_names) + len(output_names):
        raise ValueError(
            f"inputs and outputs need distinct names, got {input_names + output_names}"
        )
    arguments = list(_named(b, slots, input_names))
    inputs = [x for slot, x in zip(slots, arguments) if not slot.weight]
    writer.bind_symbols(env, inputs)
    results = [y.name for y in writer.write(main.body.block, arguments)]
    if writer.checked:
        results[0] = b("Gather", b("Unsqueeze", results[0], b.constant([0])), writer.checked)
    for result, output in zip(results, outputs):
        b.nodes.append(helper.make_node("Identity", [result], [output.name], output.name))

    graph = helper.make_graph(b.nodes, "main", declared(inputs), declared(outputs))
    for slot, x, value in zip(slots, arguments, main.args):
        if slot.weight and value.uses and interface.stores_weights:
            graph.initializer.append(_weight(slot, x.name, weights))
        if slot.weight and value.uses and (interface.lists_weights or not interface.stores_weights):
            graph.input.extend(declared([x]))
    used = {name for node in walk_nodes(graph) for name in node.input}
    graph.initializer.extend(tensor for tensor in b.constants.values() if tensor.name in used)
    _name_axes(graph, interface.axis_names)
    return graph


def _name_axes(graph: onnx.GraphProto, axis_names: Mapping[str, Mapping[int, str]]) -> None:
    """Give these axes their names, and likewise each other axis that equals one of them."""
    values = {
        value.name: value.type.tensor_type.shape.dim for value in (*graph.input, *graph.output)
    }
    named = []
    for name, axes in axis_names.items():
        if name not in values:
            raise ValueError(f"dynamic_axes names '{name}', which is none of {[*values]}")
        for axis, text in axes.items():
            named.append((values[name][normal_axis(axis, len(values[name]))], text))
    renamed = {dim.dim_param: text for dim, text in reversed(named) if dim.dim_param}
    for dim in (dim for dims in values.values() for dim in dims if dim.dim_param in renamed):
        dim.dim_param = renamed[dim.dim_param]
    for dim, text in named:
        if not dim.HasField("dim_value"):
            dim.dim_param = text


def _model_of(
    module: ModuleOp, weights: Mapping[str, Array], interface: Interface
) -> onnx.ModelProto:
    Inline().apply(Context(), module)
    main = entry_function(module)
    _check_signature(main)
    _decompose(module)
    settle(module)
    EliminateDeadCode().apply(Context(), module)
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(
        _graph_of(main, declared_symbols(module) or ShapeEnv(), weights, interface),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="msir",
        producer_version=metadata.version("msir"),
    )


def serialize(module: ModuleOp, weights: Mapping[str, Array], interface: Interface) -> bytes:
    """The bytes of an ONNX model for `module`, which has been through `to-ge` and is rewritten."""
    if sum(array.nbytes for array in weights.values()) >= checker.MAXIMUM_PROTOBUF:
        raise unsupported("exporting more than 2 GB of weights")
    with compiling(), building(None), guarding(None):
        data: bytes = _model_of(module, weights, interface).SerializeToString()
    checker.check_model(data, full_check=True)
    return data
