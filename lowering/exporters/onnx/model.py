"""A `ge` module as an ONNX model."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata

import onnx
from onnx import checker, helper
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from msir.dialects.dtypes import UNKNOWN_EXTENT, Array, spec_of_array
from msir.dialects.signature import Slot, entry_function, signature_of
from msir.lowering.compiling import compiling
from msir.lowering.exporters.onnx.builder import OPSET, GraphBuilder, NamedValue
from msir.lowering.exporters.onnx.graphs import GraphWriter, declared, has_writer
from msir.lowering.ge_passes.dce import EliminateDeadCode
from msir.lowering.ge_passes.decompose import expand, is_composite
from msir.lowering.ge_passes.inline import Inline
from msir.lowering.importers.onnx.types import proto_of, unsupported
from msir.lowering.importers.onnx.walk import walk_nodes
from msir.lowering.rewriting import operators
from msir.runtime.tensor.graph import building


def _decompose(module: ModuleOp) -> None:
    """Expand composites, one level at a time, until ONNX has a spelling for what is left."""
    while pending := [
        op for op in operators(module) if not has_writer(op) and is_composite(op.node())
    ]:
        for op in pending:
            expand(op)


def _check_signature(main: func.FuncOp) -> None:
    arguments, results = signature_of(main)
    if updated := [slot.weight for slot in results if slot.weight]:
        raise unsupported(
            f"exporting a network that updates '{updated[0]}'", "call set_train(False) first"
        )
    if not results:
        raise unsupported("exporting a function without results")
    if any(UNKNOWN_EXTENT in slot.spec.shape for slot in (*arguments, *results)):
        raise unsupported("exporting a function with unknown extents", "fix them with --arg")


def _weight(slot: Slot, name: str, weights: Mapping[str, Array]) -> onnx.TensorProto:
    if slot.weight is None or slot.weight not in weights:
        raise ValueError(f"the weight '{slot.weight}' has no value; give it with --weights")
    if (spec := spec_of_array(weights[slot.weight])) != slot.spec:
        raise ValueError(f"the weight '{slot.weight}' must be {slot.spec}, got {spec}")
    return proto_of(weights[slot.weight], name)


def _named(b: GraphBuilder, slots: Sequence[Slot]) -> Iterator[NamedValue]:
    for at, slot in enumerate(slots):
        name = slot.weight or f"input_{at}"
        if name in b.names:
            name = b.fresh(name)
        b.names.add(name)
        yield NamedValue(name, slot.spec)


def _graph_of(main: func.FuncOp, weights: Mapping[str, Array]) -> onnx.GraphProto:
    slots, result_slots = signature_of(main)
    outputs = [NamedValue(f"output_{at}", slot.spec) for at, slot in enumerate(result_slots)]
    writer = GraphWriter()
    b = writer.b
    b.names.update(y.name for y in outputs)
    arguments = list(_named(b, slots))
    results = [y.name for y in writer.write(main.body.block, arguments)]
    if writer.checked:
        results[0] = b("Gather", b("Unsqueeze", results[0], b.constant([0])), writer.checked)
    for result, output in zip(results, outputs):
        b.nodes.append(helper.make_node("Identity", [result], [output.name], output.name))

    inputs = [x for slot, x in zip(slots, arguments) if not slot.weight]
    graph = helper.make_graph(b.nodes, "main", declared(inputs), declared(outputs))
    for slot, x, value in zip(slots, arguments, main.args):
        if slot.weight and value.uses:
            graph.initializer.append(_weight(slot, x.name, weights))
    used = {name for node in walk_nodes(graph) for name in node.input}
    graph.initializer.extend(tensor for tensor in b.constants.values() if tensor.name in used)
    return graph


def _model_of(module: ModuleOp, weights: Mapping[str, Array]) -> onnx.ModelProto:
    Inline().apply(Context(), module)
    main = entry_function(module)
    _check_signature(main)
    _decompose(module)
    EliminateDeadCode().apply(Context(), module)
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(
        _graph_of(main, weights),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="msir",
        producer_version=metadata.version("msir"),
    )


def serialize(module: ModuleOp, weights: Mapping[str, Array]) -> bytes:
    """The bytes of an ONNX model for `module`, which has been through `to-ge` and is rewritten."""
    if sum(array.nbytes for array in weights.values()) >= checker.MAXIMUM_PROTOBUF:
        raise unsupported("exporting more than 2 GB of weights")
    with compiling(), building(None):
        data: bytes = _model_of(module, weights).SerializeToString()
    checker.check_model(data, full_check=True)
    return data
