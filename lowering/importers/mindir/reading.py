"""A MindIR file as a Network, whose graphs are its functions."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from msir.dialects.diagnostics import hint
from msir.lowering.importers.core.files import FilePath, read_message
from msir.lowering.importers.core.graph import Argument, Graph, Node, Ref, Weight, names_in
from msir.lowering.importers.core.network import InputDeclaration, Network
from msir.lowering.importers.core.rules import Table, unsupported
from msir.lowering.importers.core.walk import Walker
from msir.lowering.importers.core.weights import Weights
from msir.lowering.importers.mindir.evaluation import CALL, Evaluator
from msir.lowering.importers.mindir.schema import MESSAGES, PRIMITIVE_FUNCTION, REFERENCE, Kind
from msir.lowering.importers.mindir.values import Token, array_of, dtype_of, value_of
from msir.runtime.tensor import Tensor

_ENCRYPTED = (bytes.fromhex("d85e3a7f"), bytes.fromhex("d95e3a7f"), bytes.fromhex("da5e3a7f"))
"""How a file starts under AES-GCM, AES-CBC and SM4-CBC."""
_UNKNOWN_RANK = [-2]
_STATISTICS = {"BatchNorm": slice(3, 5), "BatchNormExt": slice(3, 5)}


class Primitive(NamedTuple):
    """The `source` of a node."""

    name: str
    attributes: dict[str, Any]
    takes_arguments: bool
    """Whether the arguments of its constructor are its last inputs, instead of attributes."""


class FuncGraph(Network):
    """A model from a MindIR file. `nn.GraphCell` runs it."""

    def stage(
        self, inputs: Sequence[Any], weights: Sequence[Tensor], deciding: set[SSAValue]
    ) -> list[Any]:
        self.check_values(inputs)
        named = dict(zip(self.weights.arrays, weights, strict=True))
        return [Evaluator(self.graph, Walker(self.table, named, deciding)).run(inputs)]

    def __repr__(self) -> str:
        return f"FuncGraph({', '.join(f'{each.name}: {each}' for each in self.inputs)})"


def read(path: FilePath, table: Table) -> FuncGraph:
    reader = _Reader(_parsed(path), path)
    inputs = [*map(_declaration, reader.model.graph.input)]
    return FuncGraph(reader.main(), table, inputs, ["output"], reader.weights)


def _parsed(path: FilePath) -> Any:
    with open(path, "rb") as file:
        if file.read(4) in _ENCRYPTED:
            raise ValueError(f"{os.fspath(path)} cannot be read: it is an encrypted MindIR model")
    # These fields come after the graph, so a file that is cut between two messages lacks them.
    required = ("graph", "little_endian", "mind_ir_version")
    try:
        model = read_message(path, MESSAGES.Model, "a MindIR model", required)
    except ValueError as error:
        raise hint(error, "msir reads the MindIR files that MindSpore 2 writes") from None
    if not model.little_endian:
        raise unsupported("a MindIR model from a big-endian machine")
    if model.graph.map_parameter:
        raise unsupported("a MindIR model with a MapParameter")
    return model


def _local(name: str) -> str:
    """A name without that of its function, which starts it."""
    return name.split(":", 1)[-1]


def _declaration(info: Any) -> InputDeclaration:
    name = _local(info.name)
    if len(info.tensor) != 1:
        raise unsupported(f"the input '{name}', which is no Tensor,")
    dims = [*info.tensor[0].dims]
    extents = None if dims == _UNKNOWN_RANK else tuple("?" if n < 0 else n for n in dims)
    return InputDeclaration(name, dtype_of(info.tensor[0], f"the input '{name}'"), extents)


class _Reader:
    def __init__(self, model: Any, path: FilePath) -> None:
        self.model, self._path, self.weights = model, path, Weights()
        self._protos = [model.graph, *model.functions]
        self._functions = {proto.name: Graph(proto.name) for proto in self._protos}
        self._primitives = {proto.name: self._primitive(proto) for proto in model.primitives}
        self._shared: dict[str, Argument] = dict(self._functions)
        """What all functions may name: functions, weights and constants."""

    def main(self) -> Graph:
        for tensor in self.model.graph.parameter:
            name = tensor.ref_key or _local(tensor.name)
            name = tensor.name if name in self.weights.arrays else name
            self.weights.arrays[name] = array_of(tensor, self._path, f"the weight '{name}'")
            self._shared[tensor.name] = Weight(name)
        for proto in self._protos:
            if len(proto.output) != 1 or any(len(node.output) != 1 for node in proto.node):
                raise self._corrupt(f"'{proto.name}' or one of its nodes does not have one output")
            for node in proto.node:
                if node.op_type == "Constant":
                    self._shared[node.output[0]] = self._constant(node)
        for proto in self._protos:
            self._fill(self._functions[proto.name], proto)
        return self._functions[self.model.graph.name]

    def _corrupt(self, cause: str) -> ValueError:
        return ValueError(f"{os.fspath(self._path)} is not a valid MindIR model: {cause}")

    def _primitive(self, proto: Any) -> Primitive:
        attributes = {
            each.name: value_of(each, self._path, f"the attribute '{each.name}'")
            for each in proto.attribute
        }
        return Primitive(proto.op_type, attributes, proto.prim_type == PRIMITIVE_FUNCTION)

    def _constant(self, node: Any) -> Any:
        if not node.attribute:
            raise self._corrupt(f"the constant '{node.name}' has no value")
        return value_of(node.attribute[0], self._path, f"the constant '{node.name}'")

    def _fill(self, graph: Graph, proto: Any) -> None:
        graph.inputs = [info.name for info in proto.input]
        scope: dict[str, Argument] = {
            info.name: Token.MONAD
            if info.attr_info.type in (Kind.UMONAD, Kind.IOMONAD)
            else Ref(info.name)
            for info in proto.input
        }

        def argument(name: str) -> Argument:
            if name not in scope and name not in self._shared:
                raise self._corrupt(f"nothing in '{proto.name}' gives the value '{name}'")
            return scope[name] if name in scope else self._shared[name]

        nodes = []
        for each in (node for node in proto.node if node.op_type != "Constant"):
            if not each.op_type.startswith(REFERENCE):
                raise unsupported("the MindIR of MindSpore 1", "export it with MindSpore 2")
            callee, (output,) = each.op_type.removeprefix(REFERENCE), each.output
            inputs = [*map(argument, each.input)]
            if (primitive := self._primitives.get(callee)) is None:
                nodes.append(Node(CALL, [argument(callee), *inputs], output, name=each.domain))
            elif primitive.name == "UpdateState":
                scope[output] = Token.MONAD
            elif primitive.name == "Depend" and inputs:
                scope[output] = inputs[0]
            else:
                nodes.append(
                    Node(primitive.name, inputs, output, {}, each.domain, source=primitive)
                )
            scope.setdefault(output, Ref(output))
        graph.outputs = [argument(proto.output[0].name)]
        graph.nodes = _live(nodes, graph.outputs)
        self._freeze_statistics(nodes)

    def _freeze_statistics(self, nodes: Sequence[Node]) -> None:
        loaded = {
            Ref(node.output_names[0]): node.inputs for node in nodes if node.operator == "Load"
        }
        for node in nodes:
            for x in node.inputs[_STATISTICS.get(node.operator, slice(0))]:
                sources = loaded.get(x, ()) if isinstance(x, Ref) else [x]
                self.weights.frozen.update(w.name for w in sources if isinstance(w, Weight))


def _live(nodes: Sequence[Node], outputs: Sequence[Argument]) -> list[Node]:
    """Without the loads and tuples that only gave an order, a loop ends in its recursive call."""
    needed, kept = set(names_in(outputs)), []
    for node in reversed(nodes):
        if node.outputs in needed or node.operator not in ("Load", "MakeTuple", "TupleGetItem"):
            needed.update(names_in(node.inputs))
            kept.append(node)
    return kept[::-1]
