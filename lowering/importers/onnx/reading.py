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
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.core.walk import check_operators
from msir.lowering.importers.core.weights import lift_weights
from msir.lowering.importers.onnx.graphs import Converter, walk_nodes
from msir.lowering.importers.onnx.operators.qdq import pair_with_dequantizers
from msir.lowering.importers.onnx.opsets import domain_of, opsets_of, pinned_domain, schema_of
from msir.lowering.importers.onnx.rules import TABLE
from msir.lowering.importers.onnx.types import array_of, dtype_of

Source = str | os.PathLike[str] | onnx.ModelProto


def read(source: Source) -> Network:
    if isinstance(source, onnx.ModelProto):
        model, label, path = _copy(source), "the model", None
        if not model.HasField("graph") or not model.opset_import:
            raise ValueError("the model is not an ONNX model: it has no graph or no opset")
    else:
        label, path = os.fspath(source), source
        model = read_message(source, onnx.ModelProto, "an ONNX model", ("graph", "opset_import"))
    if model.functions:
        model = _inlined(model, label)
    opsets = opsets_of(model.opset_import)
    if (opset := opsets.get("", 0)) > defs.onnx_opset_version():
        raise unsupported(f"opset {opset}, which is newer than the installed onnx package,")
    inputs = _take_inputs(model.graph)
    graph = Converter(opsets, partial(_take_array, path)).graph(model.graph)
    check_operators(graph, TABLE)
    _check_nodes(model, label)
    pair_with_dequantizers(graph)
    data = [declared.name for declared in inputs if len(declared.extents or ()) > 1]
    outputs = [value.name for value in model.graph.output]
    return Network(graph, TABLE, inputs, outputs, lift_weights(graph, TABLE, data))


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


def _take_array(model: FilePath | None, tensor: onnx.TensorProto) -> Array:
    """Empty `tensor`. Without its weights, a model is cheap to check, and under protobuf's 2 GB."""
    is_external = external_data_helper.uses_external_data(tensor)
    array = _external_array(model, tensor) if is_external else array_of(tensor)
    tensor.CopyFrom(onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=[0]))
    return array


def _external_array(model: FilePath | None, tensor: onnx.TensorProto) -> Array:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    what, dtype = f"the external data of '{tensor.name}'", dtype_of(tensor.data_type).numpy
    if model is None:
        raise ValueError(f"{what} is not loaded; give the path of the model instead")
    path = path_beside(model, entries.get("location", ""), what)
    size, offset = prod(tensor.dims) * dtype.itemsize, entries.get("offset", "0")
    if entries.get("length", str(size)) != str(size) or not offset.isdecimal():
        raise ValueError(
            f"{what} cannot be read: its shape needs {size} bytes, but it has {entries}"
        )
    return read_range(path, int(offset), size, what).view(dtype).reshape(tuple(tensor.dims))


def _check_nodes(model: onnx.ModelProto, label: str) -> None:
    """Run ONNX's checker, apart from its demand that inputs and outputs declare a rank."""
    ranked = _copy(model)
    ranked.ir_version = min(max(model.ir_version, onnx.IR_VERSION_2019_1_22), onnx.IR_VERSION)
    del ranked.graph.output[:]
    for value in ranked.graph.input:
        value.type.tensor_type.shape.SetInParent()
    try:
        checker.check_model(ranked)
    except checker.ValidationError as error:
        raise ValueError(f"{label} is not valid ONNX: {error}") from None


def _input(value: onnx.ValueInfoProto) -> InputDeclaration:
    if (kind := value.type.WhichOneof("value")) != "tensor_type":
        raise unsupported(f"the {kind} of the input '{value.name}'")
    type = value.type.tensor_type
    extents = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or "?"
        for dim in type.shape.dim
    )
    return InputDeclaration(
        value.name, dtype_of(type.elem_type), extents if type.HasField("shape") else None
    )


def _take_inputs(graph: onnx.GraphProto) -> list[InputDeclaration]:
    """What the caller has to give. An input that has an initializer is an input no longer."""
    initialised = {tensor.name for tensor in graph.initializer}
    for at in reversed(range(len(graph.input))):
        if graph.input[at].name in initialised:
            del graph.input[at]
    return [_input(value) for value in graph.input]
