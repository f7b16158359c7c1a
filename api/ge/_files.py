"""GE's model files as inputs of the commands."""

import os
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.dtypes import Array, Spec
from msir.lowering.importers.air.reading import read_graph
from msir.lowering.importers.ge.emission import declared_inputs
from msir.lowering.importers.ge.errors import GraphError
from msir.lowering.importers.ge.modules import module_of, with_input_shapes, with_weights
from msir.lowering.importers.ge.plan import plan_of


def read_module(
    path: str | os.PathLike[str], shapes: Sequence[Spec] | None = None, values: Sequence[Array] = ()
) -> tuple[ModuleOp, dict[str, Array]]:
    """A ModelDef as `ge` IR for inputs of `shapes`, and its weights. No value decides a shape."""
    graph = read_graph(path)
    plan = plan_of(graph)
    if shapes is not None:
        if len(shapes) != len(plan.inputs):
            raise GraphError(
                f"graph '{plan.name}' takes {len(plan.inputs)} inputs, got {len(shapes)}"
            )
        for data, desc, spec in zip(plan.inputs, declared_inputs(plan), shapes):
            if spec.dtype is not desc.spec.dtype:
                raise data.error(f"takes {desc.spec.dtype.ge_name}, got {spec.dtype.ge_name}")
        named = {data.name: spec.shape for data, spec in zip(plan.inputs, shapes)}
        plan = plan_of(with_input_shapes(graph, named))
    return with_weights(module_of(plan))
