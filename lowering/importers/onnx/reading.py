"""From a file to a checked model whose weights are arrays beside its graph."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import starmap
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import checker, defs, external_data_helper, helper, inliner
from xdsl.ir import SSAValue

from msir.dialects.diagnostics import hint, refusal
from msir.dialects.dtypes import UNKNOWN_EXTENT, DType, Spec
from msir.dialects.symbolic import identical
from msir.lowering.importers.onnx.opsets import Opsets, domain_of, opsets_of, pinned_domain
from msir.lowering.importers.onnx.types import dtype_of, unsupported
from msir.lowering.importers.onnx.walk import (
    GraphStager,
    defining_schema,
    rule_for,
    schema_of,
    walk_graphs,
    walk_nodes,
)
from msir.lowering.importers.onnx.weights import Weights, lift_weights
from msir.runtime.tensor import Tensor, spec_of_tensor

Source = str | os.PathLike[str] | onnx.ModelProto


@dataclass(frozen=True)
class InputDeclaration:
    """What a model declares about an input. An extent may be a symbol, and the rank unknown."""

    name: str
    dtype: DType
    extents: tuple[int | str, ...] | None

    def __str__(self) -> str:
        extents = "..." if self.extents is None else ", ".join(map(str, self.extents))
        return f"{self.dtype}[{extents}]"

    def spec(self) -> Spec:
        """Its type, with a `?` for each free axis."""
        if self.extents is None:
            error = ValueError(f"the input '{self.name}' is {self}, which has no rank")
            raise hint(error, "give the type of each input with --arg, or its value with --input")
        return Spec(
            tuple(UNKNOWN_EXTENT if isinstance(n, str) else n for n in self.extents), self.dtype
        )

    def check(self, spec: Spec) -> None:
        if spec.dtype is not self.dtype:
            raise TypeError(f"the input '{self.name}' must be {self}, got {spec}")
        if not self._allows(spec.shape):
            raise ValueError(f"the input '{self.name}' must be {self}, got {spec}")

    def _allows(self, shape: Sequence[int]) -> bool:
        if self.extents is None:
            return True
        return len(self.extents) == len(shape) and all(
            isinstance(extent, str) or identical(given, UNKNOWN_EXTENT) or extent == given
            for extent, given in zip(self.extents, shape)
        )


@dataclass(frozen=True)
class Network:
    """`graph` takes the inputs and then the weights."""

    graph: onnx.GraphProto
    opsets: Opsets
    inputs: Sequence[InputDeclaration]

    def check(self, specs: Sequence[Spec]) -> None:
        if len(specs) != len(self.inputs):
            names = ", ".join(declared.name for declared in self.inputs)
            raise TypeError(
                f"the model takes {len(self.inputs)} input(s) ({names}), got {len(specs)}"
            )
        for declared, spec in zip(self.inputs, specs):
            declared.check(spec)

    def stage(
        self, inputs: Sequence[Tensor], weights: Sequence[Tensor], deciding: set[SSAValue]
    ) -> list[Tensor]:
        self.check([spec_of_tensor(x) for x in inputs])
        return GraphStager(self.opsets, deciding).run_graph(self.graph, [*inputs, *weights])


def read(source: Source) -> tuple[Network, Weights]:
    if isinstance(source, onnx.ModelProto):
        model, label, folder = onnx.ModelProto(), "the model", None
        model.CopyFrom(source)
    else:
        model, label, folder = _parse(Path(source)), os.fspath(source), Path(source).parent
    if not model.HasField("graph") or not model.opset_import:
        raise ValueError(f"{label} is not an ONNX model: it has no graph or no opset")
    if model.functions:
        model = _inlined(model, label)
    if any(graph.sparse_initializer for graph in walk_graphs(model.graph)):
        raise unsupported("a sparse initializer")
    for tensor in _tensors(model.graph):
        if external_data_helper.uses_external_data(tensor):
            _load_external(tensor, folder)
    opsets = opsets_of(model.opset_import)
    if (opset := opsets.get("", 0)) > defs.onnx_opset_version():
        raise unsupported(f"opset {opset}, which is newer than the installed onnx package,")
    _check_operators(model)
    inputs = _take_inputs(model.graph)
    # Without its weights, a model is cheap to check, and under protobuf's 2 GB.
    weights = lift_weights(model.graph, opsets)
    model.ir_version = min(max(model.ir_version, onnx.IR_VERSION_2019_1_22), onnx.IR_VERSION)
    _check_nodes(model, label)
    return Network(model.graph, opsets, inputs), weights


def _parse(path: Path) -> onnx.ModelProto:
    try:
        return onnx.ModelProto.FromString(path.read_bytes())
    except DecodeError:
        raise ValueError(f"{path} is not an ONNX model, or is corrupt") from None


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


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in walk_nodes(graph):
        for attribute in node.attribute:
            yield from (attribute.t, *attribute.tensors, *attribute.g.initializer)


def _load_external(tensor: onnx.TensorProto, folder: Path | None) -> None:
    location = next((entry.value for entry in tensor.external_data if entry.key == "location"), "")
    what = f"the external data of '{tensor.name}'"
    if folder is None:
        raise ValueError(f"{what} is not loaded; give the path of the model instead")
    path = (folder / location).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise ValueError(f"{what} is at '{location}', outside the model's folder")
    if not path.is_file():
        raise FileNotFoundError(f"{what} is missing: there is no file {folder / location}")
    try:
        external_data_helper.load_external_data_for_tensor(tensor, str(folder))
    except (ValueError, checker.ValidationError) as error:
        raise ValueError(f"{what} cannot be read: {error}") from None
    tensor.data_location = onnx.TensorProto.DEFAULT
    del tensor.external_data[:]


def _check_operators(model: onnx.ModelProto) -> None:
    opsets = opsets_of(model.opset_import)
    missing = Counter(
        f"{domain_of(node)}.{node.op_type}".lstrip(".")
        for node in walk_nodes(model.graph)
        if rule_for(node, opsets) is None and defining_schema(node, opsets) is None
    )
    if missing:
        listed = ", ".join(
            f"{name} ({count} nodes)" if count > 1 else name
            for name, count in sorted(missing.items())
        )
        raise refusal(NotImplementedError(f"these operators are not supported: {listed}"))


def _check_nodes(model: onnx.ModelProto, label: str) -> None:
    """Run ONNX's checker, apart from its demand that inputs and outputs declare a rank."""
    ranked = onnx.ModelProto()
    ranked.CopyFrom(model)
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
