"""A `ge` module, or a network, as a MindIR model."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from msir.common._exporting import arranged, optimised, traced, warn_of_what_is_fixed
from msir.dialects.diagnostics import annotated
from msir.dialects.dtypes import Array
from msir.lowering.exporters.mindir.model import embed_weights, external_weights, model_of
from msir.lowering.importers.core.files import LARGEST_MESSAGE
from msir.lowering.importers.core.rules import unsupported
from msir.runtime.files import write_whole

LARGEST_EMBEDDED = 2**30
"""As in MindSpore, weights of more bytes than this go into a file of their own."""


def _size(weights: Mapping[str, Array]) -> int:
    return sum(array.nbytes for array in weights.values())


def write_module(module: ModuleOp, weights: Mapping[str, Array]) -> bytes:
    """The bytes of a model that computes the entry function of `module`, which is left as it is."""
    if _size(weights) > LARGEST_MESSAGE:
        raise unsupported("one MindIR file with more than 2 GiB of weights")
    with annotated():
        model = model_of(optimised(module))
    embed_weights(model, weights)
    return bytes(model.SerializeToString())


def export(net: Callable[..., Any], *inputs: Any, file_name: str | os.PathLike[str]) -> None:
    """Write `net`, compiled for `inputs`, to `file_name`, which gains `.mindir` if it lacks that."""
    stem, trace = os.fspath(file_name).removesuffix(".mindir"), traced(net, inputs)
    with annotated():
        model = model_of(
            trace.module, lambda results: arranged(trace.outline, results), trace.unseeded
        )
    warn_of_what_is_fixed(trace)
    (folder := Path(stem).parent).mkdir(parents=True, exist_ok=True)
    if _size(trace.weights) > LARGEST_EMBEDDED:
        location = f"{Path(stem).name}_variables/data_0"
        (folder / location).parent.mkdir(exist_ok=True)
        write_whole(folder / location, external_weights(model, trace.weights, location))
        stem += "_graph"
    else:
        embed_weights(model, trace.weights)
    write_whole(f"{stem}.mindir", model.SerializeToString())
