"""What the commands ask of a model file, in any format."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.diagnostics import unknown_name
from msir.dialects.dtypes import Array, Spec
from msir.lowering.importers.core.graph import Ref
from msir.lowering.importers.core.network import InputDeclaration, Network
from msir.lowering.importers.core.staging import to_module


class ModelFile(Protocol):
    @property
    def inputs(self) -> Sequence[InputDeclaration]: ...

    @property
    def output_names(self) -> Sequence[str]: ...

    def ending_at(self, names: Sequence[str]) -> "ModelFile":
        """The model with these outputs. `NODE:1` names the second output of a node."""

    def to_module(
        self, shapes: Sequence[Spec] | None, values: Sequence[Array] = ()
    ) -> tuple[ModuleOp, dict[str, Array]]:
        """`ge` IR for inputs of `shapes`, and its weights. `values` may decide shapes."""


class NetworkFile(NamedTuple):
    network: Network

    @property
    def inputs(self) -> Sequence[InputDeclaration]:
        return self.network.inputs

    @property
    def output_names(self) -> Sequence[str]:
        return self.network.output_names

    def ending_at(self, names: Sequence[str]) -> "NetworkFile":
        graph = self.network.graph
        values = {
            name: Ref(value)
            for node in graph.nodes
            for at, value in enumerate(node.output_names)
            for name in (f"{node.name}:{at}", f"{value}:0", value)
            if value
        } | dict(zip(self.output_names, graph.outputs))
        for name in names:
            if name not in values:
                raise unknown_name("the model", name, values)
        graph = replace(graph, outputs=[values[name] for name in names])
        return NetworkFile(replace(self.network, graph=graph, output_names=names))

    def to_module(
        self, shapes: Sequence[Spec] | None, values: Sequence[Array] = ()
    ) -> tuple[ModuleOp, dict[str, Array]]:
        return to_module(self.network, shapes, values)
