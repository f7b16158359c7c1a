"""Reading a frozen graph, and finding its inputs and outputs."""

import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.diagnostics import hint
from msir.dialects.dtypes import Array, Spec
from msir.dialects.ge.node import nearest
from msir.lowering.importers.core.files import FilePath, read_message
from msir.lowering.importers.core.network import InputDeclaration, Network
from msir.lowering.importers.core.random_keys import add_keys
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.core.staging import to_module
from msir.lowering.importers.core.weights import lift_weights
from msir.lowering.importers.tensorflow.functions import Library
from msir.lowering.importers.tensorflow.graphs import Converter
from msir.lowering.importers.tensorflow.operations import (
    Operation,
    Operations,
    Port,
    in_order,
    read_nodes,
)
from msir.lowering.importers.tensorflow.operators import random
from msir.lowering.importers.tensorflow.rules import TABLE
from msir.lowering.importers.tensorflow.schema import GraphDef
from msir.lowering.importers.tensorflow.signatures import output_count, output_type
from msir.lowering.importers.tensorflow.values import DTYPES

Names = str | Sequence[str] | None

_PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_NEVER_OUTPUTS = (*_PLACEHOLDERS, "PlaceholderWithDefault", "Assert", "Const", "NoOp")
_FREEZING_LEFTOVER = "unused_control_flow_input"
"""Freezing ties each unused input of a lowered loop or branch to a Placeholder of this name."""
_FIRST_WITH_SCALAR_INPUTS = 22
"""Before this version of GraphDef, a Placeholder's empty shape means any shape."""
_FREEZE = "freeze the model with TensorFlow's convert_variables_to_constants_v2"


def read(path: FilePath, inputs: Names = None, outputs: Names = None) -> Network:
    """The part of a graph that computes the tensors `outputs` from the tensors `inputs`."""
    message = _parse(path)
    operations = read_nodes(message.node)
    for op in operations.values():
        if missing := [name for name in op.needs if name not in operations]:
            raise ValueError(
                f"{os.fspath(path)} is cut short or corrupt: the node '{op.name}' reads "
                f"'{missing[0]}', which is not in the graph"
            )
    results = _unread(operations) if outputs is None else _ports(outputs, operations, "outputs")
    if not results:
        raise ValueError(f"{os.fspath(path)} has no outputs")
    if outputs is None and not _is_text(path):
        _warn_if_unfinished(path, message, results)
    if inputs is None:
        fed = _placeholders(operations, results, with_unused=outputs is None)
    else:
        fed = _ports(inputs, operations, "inputs")
        if len(set(fed)) < len(fed):
            raise ValueError(f"inputs names a tensor twice: {', '.join(map(str, fed))}")
    names = {port: f"{port}#input" for port in fed}
    cut = _cut(operations, names)
    returned = [Port(names[port]) if port in names else port for port in results]
    _check_is_complete(in_order(cut.get, (port.node for port in returned)))
    block = Library(message.library).main_block(cut, returned)
    graph = Converter().main_graph(block._replace(parameters=[*names.values()]))
    # A node that two recovered branches need is in both, and must draw the same numbers in each.
    states = add_keys(graph, random.is_random, random.take_seed, lambda node: node.name)
    # Operators are listed first, since they are why an input may have a type that msir lacks.
    network = Network(graph, TABLE, [], [*map(str, results)])
    declared = [_declaration(operations[x.node], x, message.versions.producer) for x in fed]
    weights = lift_weights(graph, TABLE, graph.inputs)
    weights.arrays |= states
    return replace(network, inputs=declared, weights=weights)


@dataclass(frozen=True)
class GraphFile:
    """A file as the commands see it. It is read late, since its outputs decide what is needed."""

    path: FilePath
    outputs: Sequence[str] | None = None

    @cached_property
    def _network(self) -> Network:
        return read(self.path, outputs=self.outputs)

    @property
    def inputs(self) -> Sequence[InputDeclaration]:
        return self._network.inputs

    @property
    def output_names(self) -> Sequence[str]:
        return self._network.output_names if self.outputs is None else self.outputs

    def ending_at(self, names: Sequence[str]) -> "GraphFile":
        return GraphFile(self.path, names)

    def to_module(
        self, shapes: Sequence[Spec] | None, values: Sequence[Array] = ()
    ) -> tuple[ModuleOp, dict[str, Array]]:
        return to_module(self._network, shapes, values)


def _parse(path: FilePath) -> Any:
    what = "a frozen TensorFlow graph"
    if _is_saved_model(Path(path)):
        raise hint(ValueError(f"{os.fspath(path)} is not {what}: it is a SavedModel"), _FREEZE)
    return read_message(path, GraphDef, what, ["node"], text=_is_text(path))


def _is_text(path: FilePath) -> bool:
    return Path(path).suffix.lower() == ".pbtxt"


def _warn_if_unfinished(path: FilePath, message: Any, results: Sequence[Port]) -> None:
    """Any field after the nodes shows that all of them are there. Some old tools write none."""
    if [field.name for field, _ in message.ListFields()] == ["node"]:
        warnings.warn(
            f"{os.fspath(path)} may be cut short: it ends after a node, without the 'versions' that "
            f"TensorFlow writes last. Its outputs are taken to be {', '.join(map(str, results)):.200}; "
            "if it is whole, name its outputs to silence this warning",
            stacklevel=2,
        )


def _is_saved_model(path: Path) -> bool:
    if path.is_dir():
        return any(path.glob("saved_model.pb*"))
    with path.open("rb") as file:
        # The schema version 1 comes first, and then the graphs.
        return file.read(32).startswith((b"\x08\x01\x12", b"saved_model_schema_version"))


def _ports(names: str | Sequence[str], operations: Operations, what: str) -> list[Port]:
    listed = [names] if isinstance(names, str) else names
    if not isinstance(listed, Sequence) or not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{what} must be a name or a list of names, got {names!r:.80}")
    ports = [*map(Port.parse, listed)]
    for port in ports:
        if port.node not in operations:
            raise ValueError(f"the graph has no node '{port.node}'{nearest(port.node, operations)}")
    return ports


def _unread(operations: Operations) -> list[Port]:
    """The outputs of the nodes that nothing uses."""
    used = {name for op in operations.values() for name in op.needs}
    ends = [op for op in operations.values() if op.name not in used]
    ends = [op for op in ends if op.type not in _NEVER_OUTPUTS]
    # TensorFlow 2 numbers the results of a function so, and freezing may reorder the nodes.
    if all(re.fullmatch(r"Identity(_[0-9]+)?", op.name) for op in ends):
        ends.sort(key=lambda op: (len(op.name), op.name))
    return [Port(op.name, slot) for op in ends for slot in range(output_count(op))]


def _placeholders(operations: Operations, results: Sequence[Port], with_unused: bool) -> list[Port]:
    """In the order of the file. An unused one is still an argument of the function that was frozen."""
    needed = {op.name for op in in_order(operations.get, (port.node for port in results))}
    return [
        Port(name)
        for name, op in operations.items()
        if op.type in _PLACEHOLDERS
        if name in needed or (with_unused and not name.startswith(_FREEZING_LEFTOVER))
    ]


def _cut(operations: Operations, fed: dict[Port, str]) -> Operations:
    """The graph in which each of the ports `fed` is replaced by an input of that name."""
    return {
        name: replace(
            op,
            inputs=[Port(fed[port]) if port in fed else port for port in op.inputs],
            controls=[node for node in op.controls if Port(node) not in fed],
        )
        for name, op in operations.items()
    }


def _check_is_complete(used: Sequence[Operation]) -> None:
    for op in used:
        if op.type in _VARIABLES:
            error = ValueError(f"the graph is not frozen: it has no value for '{op.name}'")
            raise hint(error, _FREEZE)
    if unfed := [op.name for op in used if op.type in _PLACEHOLDERS]:
        raise ValueError(f"the outputs also need the inputs {', '.join(unfed)}")


def _declaration(op: Operation, port: Port, producer: int) -> InputDeclaration:
    kind = output_type(op, port.slot)
    if kind == "resource":
        raise hint(ValueError(f"the graph is not frozen: it has no value for '{port}'"), _FREEZE)
    if kind not in DTYPES:
        raise unsupported(f"the input '{port}', whose type is {kind or 'not in the file'},")
    shape = op.attribute("shape") if op.type.startswith("Placeholder") else None
    is_old = op.type == "Placeholder" and producer < _FIRST_WITH_SCALAR_INPUTS
    if shape is None or (is_old and not shape):
        return InputDeclaration(str(port), DTYPES[kind], None)
    return InputDeclaration(str(port), DTYPES[kind], tuple("?" if n < 0 else n for n in shape))
