"""From a file to a checked model whose weights are arrays beside its graph."""

import os
from functools import partial
from graphlib import CycleError, TopologicalSorter
from itertools import starmap
from math import prod

import onnx
from onnx import checker, defs, external_data_helper, helper, inliner

import msir.lowering.importers.onnx.operators  # noqa: F401
from msir.dialects.dtypes import Array
from msir.lowering.importers.core.files import FilePath, path_beside, read_message, read_range
from msir.lowering.importers.core.network import InputDeclaration, Network
from msir.lowering.importers.core.random_keys import add_keys
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.core.walk import check_operators
from msir.lowering.importers.core.weights import lift_weights
from msir.lowering.importers.onnx.graphs import Converter, bodies_of, walk_nodes
from msir.lowering.importers.onnx.marking import mark_types
from msir.lowering.importers.onnx.operators.qdq import pair_with_dequantizers
from msir.lowering.importers.onnx.operators.random import is_random, take_seed
from msir.lowering.importers.onnx.opsets import domain_of, opsets_of, pinned_domain, schema_of
from msir.lowering.importers.onnx.rules import TABLE
from msir.lowering.importers.onnx.small_types import SMALL_TYPES, unpacked
from msir.lowering.importers.onnx.types import array_of, dtype_of, holder_of

Source = str | os.PathLike[str] | onnx.ModelProto

_UNOFFICIAL = ("LayerNormalization", "SimplifiedLayerNormalization")
"""ONNX Runtime's optimiser writes these in the standard domain, whatever the opset."""


def read(source: Source) -> Network:
    if isinstance(source, onnx.ModelProto):
        model, label, path = _copy(source), "the model", None
    else:
        label, path = os.fspath(source), source
        model = read_message(source, onnx.ModelProto, "an ONNX model", ("graph", "opset_import"))
    # MindIR numbers its fields like ONNX, and its functions parse as opsets without a version.
    if not model.HasField("graph") or not any(entry.version for entry in model.opset_import):
        raise ValueError(f"{label} is not an ONNX model: it has no graph or no opset")
    if model.functions:
        model = _inlined(model, label)
    opsets = opsets_of(model.opset_import)
    if (opset := opsets.get("", 0)) > defs.onnx_opset_version():
        raise unsupported(f"opset {opset}, which is newer than the installed onnx package,")
    inputs, defaults = _take_inputs(model)
    stored = {tensor.name: _take_array(path, tensor) for tensor in model.graph.initializer}
    # The nodes keep their protos, and with them all that was parsed, unless they are of a copy.
    model = _copy(model)
    _sort_nodes(model.graph, label)
    graph = Converter(opsets, partial(_embedded_array, path)).graph(model.graph)
    graph.constants.update(stored)
    check_operators(graph, TABLE)
    _check_nodes(model, label)
    mark_types(graph, model.graph)
    pair_with_dequantizers(graph)
    states = add_keys(graph, is_random, take_seed)
    data = [declared.name for declared in inputs if len(declared.extents or ()) > 1]
    weights = lift_weights(graph, TABLE, data)
    weights.arrays.update(states)
    weights.frozen.update(x.name for x in model.graph.initializer if x.data_type in SMALL_TYPES)
    outputs = [value.name for value in model.graph.output]
    return Network(graph, TABLE, inputs, outputs, weights, defaults)


def _copy(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy


def _inlined(model: onnx.ModelProto, label: str) -> onnx.ModelProto:
    try:
        _check_recursion(model)
        for function in model.functions:
            _share_opset(model, function)
        return inliner.inline_local_functions(model)
    except (checker.ValidationError, CycleError, RuntimeError) as error:
        raise ValueError(f"the functions of {label} cannot be inlined: {error}") from None


def _check_recursion(model: onnx.ModelProto) -> None:
    """The inliner of older onnx releases follows a recursive call until its stack overflows."""
    calls = {
        (function.domain, function.name, function.overload): [
            (node.domain, node.op_type, node.overload) for node in walk_nodes(function)
        ]
        for function in model.functions
    }
    TopologicalSorter(calls).prepare()


def _share_opset(model: onnx.ModelProto, function: onnx.FunctionProto) -> None:
    """Give `function` the model's opset, as the inliner needs, and keep its nodes' meanings."""
    outer, inner = opsets_of(model.opset_import), opsets_of(function.opset_import)
    if "" not in outer or inner.get("", outer[""]) == outer[""]:
        return
    pinned = pinned_domain(inner[""])
    for node in walk_nodes(function):
        own, other = (schema_of(node, opsets) for opsets in (inner, outer))
        if own and not domain_of(node) and (not other or own.since_version != other.since_version):
            node.domain = pinned
    if pinned not in outer:
        model.opset_import.append(helper.make_opsetid(pinned, inner[""]))
    del function.opset_import[:]
    function.opset_import.extend(starmap(helper.make_opsetid, {**inner, "": outer[""]}.items()))


def _sort_nodes(graph: onnx.GraphProto, label: str) -> set[str]:
    """Order the nodes so that each follows those it reads. Returns the names read from outside."""
    reads = [
        {*node.input}.union(*(_sort_nodes(body, label) for body in bodies_of(node)))
        for node in graph.node
    ]
    makers = {name: at for at, node in enumerate(graph.node) for name in node.output if name}
    needs = {
        at: [makers[name] for name in names if name in makers] for at, names in enumerate(reads)
    }
    if any(maker >= at for at in needs for maker in needs[at]):
        try:
            order = [*TopologicalSorter({at: sorted(needs[at]) for at in needs}).static_order()]
        except CycleError as error:
            node = graph.node[error.args[1][0]]
            raise ValueError(
                f"{label} is not valid ONNX: {node.op_type} '{node.name or node.output[0]}' "
                "depends on its own result"
            ) from None
        nodes = [graph.node[at] for at in order]
        del graph.node[:]
        graph.node.extend(nodes)
    own = {*makers, *(x.name for x in graph.input), *(x.name for x in graph.initializer)}
    return {y.name for y in graph.output}.union(*reads) - own


def _take_array(model: FilePath | None, tensor: onnx.TensorProto) -> Array:
    """Empty `tensor`. Without its weights, a model is cheap to check, and under protobuf's 2 GB."""
    if external_data_helper.uses_external_data(tensor):
        data, shape = _external_bytes(model, tensor), tuple(tensor.dims)
        kind = SMALL_TYPES.get(tensor.data_type)
        array = unpacked(kind, data, shape) if kind else data.view(dtype_of(tensor.data_type).numpy)
        array = array.reshape(shape)
    else:
        array = array_of(tensor)
    tensor.CopyFrom(onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=[0]))
    return array


def _embedded_array(model: FilePath | None, tensor: onnx.TensorProto) -> Array:
    """A tensor of a node keeps its data, which ONNX's function for the node may need."""
    if external_data_helper.uses_external_data(tensor):
        tensor.raw_data = _external_bytes(model, tensor).tobytes()
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]
    return array_of(tensor)


def _external_bytes(model: FilePath | None, tensor: onnx.TensorProto) -> Array:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    what, kind = f"the external data of '{tensor.name}'", SMALL_TYPES.get(tensor.data_type)
    if model is None:
        raise ValueError(f"{what} is not loaded; give the path of the model instead")
    path = path_beside(model, entries.get("location", ""), what)
    bits = kind.bits if kind else 8 * dtype_of(tensor.data_type).numpy.itemsize
    size, offset = -(-prod(tensor.dims) * bits // 8), entries.get("offset", "0")
    if entries.get("length", str(size)) != str(size) or not offset.isdecimal():
        raise ValueError(
            f"{what} cannot be read: its shape needs {size} bytes, but it has {entries}"
        )
    return read_range(path, int(offset), size, what)


def _check_nodes(model: onnx.ModelProto, label: str) -> None:
    """Run ONNX's checker, apart from its demand that inputs and outputs declare a rank."""
    ranked = _copy(model)
    ranked.ir_version = onnx.IR_VERSION
    del ranked.graph.output[:]
    for value in ranked.graph.input:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.shape.SetInParent()
    # The checker leaves alone the domains that it does not know.
    for node in walk_nodes(ranked.graph):
        if node.op_type in _UNOFFICIAL and not schema_of(node, opsets_of(model.opset_import)):
            node.domain = "onnxruntime"
    ranked.opset_import.add(domain="onnxruntime", version=1)
    try:
        checker.check_model(ranked)
    except checker.ValidationError as error:
        raise ValueError(f"{label} is not valid ONNX: {error}") from None


def _input(value: onnx.ValueInfoProto) -> InputDeclaration:
    type = value.type
    if is_optional := type.HasField("optional_type"):
        type = type.optional_type.elem_type
    if is_sequence := type.HasField("sequence_type"):
        type = type.sequence_type.elem_type
    if (kind := type.WhichOneof("value")) != "tensor_type":
        raise unsupported(f"the {kind or 'missing type'} of the input '{value.name}'")
    extents = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or "?"
        for dim in type.tensor_type.shape.dim
    )
    # Exporters declare the shape of one item for a whole sequence, and runtimes do not check it.
    has_shape = type.tensor_type.HasField("shape") and not is_sequence
    dtype = holder_of(type.tensor_type.elem_type)
    return InputDeclaration(
        value.name, dtype, extents if has_shape else None, is_sequence, is_optional
    )


def _take_inputs(model: onnx.ModelProto) -> tuple[list[InputDeclaration], list[InputDeclaration]]:
    """What the caller has to give, and what it may give in the place of an initializer."""
    graph, defaults = model.graph, []
    initialised = {tensor.name for tensor in graph.initializer}
    for at in reversed(range(len(graph.input))):
        if graph.input[at].name in initialised:
            # Older versions had to list every initializer as an input.
            if model.ir_version >= onnx.IR_VERSION_2019_1_22:
                defaults.append(_input(graph.input[at]))
            del graph.input[at]
    return [*map(_input, graph.input)], defaults[::-1]
