"""GE's calls that start it up, and those that build a model ahead of time."""

import os
from contextlib import suppress
from typing import NamedTuple

from msir.ge._graph import Graph
from msir.ge._options import Options, check_options, input_shapes
from msir.lowering.importers.ge.emission import emit
from msir.lowering.importers.ge.errors import GraphError, NotInferred
from msir.lowering.importers.ge.modules import with_input_shapes
from msir.lowering.importers.ge.plan import plan_of
from msir.runtime.files import write_whole


class ModelBufferData(NamedTuple):
    """A verified graph, as the bytes of an AIR file."""

    data: bytes


def GEInitialize(options: Options | None = None) -> None:
    """Check the options. There is no device to start, so a Session also works without this call."""
    check_options(options)


def GEFinalize() -> None:
    """Has no effect, since each Session owns its graphs and Variables."""


def aclgrph_build_model(graph: Graph, options: Options | None = None) -> ModelBufferData:
    from msir.lowering.exporters.air.writing import serialize

    if not isinstance(graph, Graph):
        raise GraphError(f"aclgrph_build_model needs a Graph, got {type(graph).__name__}")
    snapshot = with_input_shapes(graph._snapshot(), input_shapes(options))
    plan = plan_of(snapshot)
    with suppress(NotInferred):
        emit(plan)
    return ModelBufferData(serialize(snapshot))


def aclgrph_save_model(output_file: str | os.PathLike[str], model: ModelBufferData) -> None:
    """Write `output_file` with the suffix `.air`. An `.om` would need Huawei's kernels."""
    if not isinstance(model, ModelBufferData):
        raise GraphError(f"expected the result of aclgrph_build_model, got {type(model).__name__}")
    write_whole(os.fspath(output_file).removesuffix(".air") + ".air", model.data)
