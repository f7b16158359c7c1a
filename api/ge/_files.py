"""GE's model files as inputs of the commands."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.diagnostics import unknown_name
from msir.dialects.dtypes import Array, Spec
from msir.dialects.ge.control import NetOutput
from msir.dialects.ge.unknowns import UNKNOWN_RANK
from msir.lowering.importers.air.reading import read_graph
from msir.lowering.importers.core.network import InputDeclaration
from msir.lowering.importers.ge.emission import declared_inputs
from msir.lowering.importers.ge.errors import GraphError
from msir.lowering.importers.ge.modules import module_of, with_input_shapes, with_weights
from msir.lowering.importers.ge.plan import plan_of
from msir.lowering.importers.ge.records import GraphDef, OutputRef


def read(path: str | os.PathLike[str]) -> "GraphFile":
    return GraphFile(read_graph(path))


class GraphFile(NamedTuple):
    graph: GraphDef

    @property
    def inputs(self) -> list[InputDeclaration]:
        plan = plan_of(self.graph)
        return [
            InputDeclaration(data.name, desc.spec.dtype, _extents(desc.spec))
            for data, desc in zip(plan.inputs, declared_inputs(plan))
        ]

    @property
    def output_names(self) -> list[str]:
        edges = plan_of(self.graph).outputs
        return [f"{step.name}:{step.outputs.index(slot)}" for step, slot in edges]

    def ending_at(self, names: Sequence[str]) -> "GraphFile":
        outputs = {
            name: OutputRef(step.name, slot)
            for step in plan_of(self.graph).steps
            for at, slot in enumerate(step.outputs)
            for name in (f"{step.name}:{at}", *[step.name] * (at == 0))
        }
        for name in names:
            if name not in outputs:
                raise unknown_name(f"graph '{self.graph.name}'", name, outputs)
        nodes = [node for node in self.graph.nodes if node.operator is not NetOutput]
        return GraphFile(self.graph._replace(nodes=nodes, outputs=[outputs[n] for n in names]))

    def to_module(
        self, shapes: Sequence[Spec] | None, values: Sequence[Array] = ()
    ) -> tuple[ModuleOp, dict[str, Array]]:
        """No value decides a shape."""
        plan = plan_of(self.graph)
        if shapes is not None:
            if len(shapes) != len(plan.inputs):
                raise GraphError(
                    f"graph '{plan.name}' takes {len(plan.inputs)} inputs, got {len(shapes)}"
                )
            for data, desc, spec in zip(plan.inputs, declared_inputs(plan), shapes):
                if spec.dtype is not desc.spec.dtype:
                    raise data.error(f"takes {desc.spec.dtype.ge_name}, got {spec.dtype.ge_name}")
            named = {data.name: spec.shape for data, spec in zip(plan.inputs, shapes)}
            plan = plan_of(with_input_shapes(self.graph, named))
        return with_weights(module_of(plan))


def _extents(spec: Spec) -> tuple[int | str, ...] | None:
    return None if spec.shape == UNKNOWN_RANK else tuple("?" if n < 0 else n for n in spec.shape)
