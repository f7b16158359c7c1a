"""A `ge` module, or a network, as an AIR model."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from msir.common._exporting import optimised, traced, warn_of_what_is_fixed
from msir.dialects.diagnostics import annotated
from msir.dialects.dtypes import Array
from msir.lowering.exporters.air.graphs import graph_of
from msir.lowering.exporters.air.writing import serialize
from msir.lowering.importers.ge.emission import emit
from msir.lowering.importers.ge.errors import NotInferred
from msir.lowering.importers.ge.plan import plan_of
from msir.runtime.files import write_whole


def _serialized(module: ModuleOp, weights: Mapping[str, Array], name: str) -> bytes:
    with annotated():
        graph = graph_of(module, weights, name)
    # A graph that breaks one of GE's rules is refused now, at its source line, and not on loading.
    with suppress(NotInferred):
        emit(plan_of(graph))
    return serialize(graph)


def write_module(module: ModuleOp, weights: Mapping[str, Array]) -> bytes:
    """The bytes of a model that computes the entry function of `module`, which is left as it is."""
    return _serialized(optimised(module), weights, "main")


def export(net: Callable[..., Any], *inputs: Any, file_name: str | os.PathLike[str]) -> None:
    """Write `net`, compiled for `inputs`, to `file_name`, which gains `.air` if it lacks that."""
    stem = os.fspath(file_name).removesuffix(".air")
    trace = traced(net, inputs)
    data = _serialized(trace.module, trace.weights, Path(stem).name)
    warn_of_what_is_fixed(trace)
    write_whole(f"{stem}.air", data)
