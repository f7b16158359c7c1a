"""A `ge` module, or a network, as an ONNX model."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from msir.common.api import jit
from msir.dialects.diagnostics import annotated
from msir.dialects.dtypes import Array
from msir.lowering.driver import passes
from msir.lowering.exporters.onnx.model import serialize
from msir.lowering.importers.onnx.types import unsupported
from msir.lowering.python.abstract import is_record
from msir.runtime import compat
from msir.runtime.files import write_whole
from msir.runtime.number import Number, as_scalar
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import call_for_tensors
from msir.runtime.tensor.trees import map_tensors


def write_module(module: ModuleOp, weights: Mapping[str, Array]) -> bytes:
    """The bytes of an ONNX model that computes the entry function of `module`, which is left as it is."""
    return serialize(passes.run([passes.ToGe()], module.clone()), weights)


def _separate(example: Any) -> Any:
    """A new Tensor for each, since `jit` takes one Tensor given twice for one input."""
    match example:
        case np.ndarray():
            return Tensor(example)
        case Tensor():
            return example.copy()
        case list():
            return list(map(_separate, example))
        case tuple():
            return tuple.__new__(type(example), map(_separate, example))
        case dict():
            return {key: _separate(item) for key, item in example.items()}
    return example


def _outputs(result: Any) -> list[Tensor]:
    """A new Tensor for each, since a graph leaves repeats and constant numbers to its caller."""
    match result:
        case Tensor():
            return [result.copy()]
        case Number() | int() | float():
            return [as_scalar(result).copy()]
        case np.ndarray() | np.generic():
            return [Tensor(result)]
        case None | str():
            return []
        case tuple() | list():
            return [y for item in result for y in _outputs(item)]
        case dict():
            return _outputs([*result.values()])
        case _ if is_record(result):
            return _outputs(vars(result))
    raise unsupported("exporting a result that is no Tensor, number or container of them")


def export(
    net: Callable[..., Any], *inputs: Any, file_name: str | os.PathLike[str], file_format: str
) -> None:
    """Write `net`, compiled for `inputs`, to `file_name`, which gains `.onnx` if it lacks that."""
    if file_format != "ONNX":
        raise unsupported(f"the file format {file_format!r}", 'use file_format="ONNX"')
    if not callable(net) or isinstance(net, type):
        raise TypeError(f"export takes a Cell or a function, got {net!r}")

    def flattened(*arguments: Any) -> tuple[Tensor, ...]:
        if compat.is_enabled(compat.Feature.IN_PLACE_OPERATORS):
            # Otherwise `x += y` on an input would give the model an extra output.
            arguments = map_tensors(Tensor.copy, arguments)
        return tuple(_outputs(call_for_tensors(net, *arguments)))

    lowered = jit(flattened).lower(*map(_separate, inputs))
    module = lowered.ge
    weights = {weight.name: weight.tensor._array() for weight in lowered._program.interface.weights}
    with annotated():
        data = write_module(module, weights)
    write_whole(os.fspath(file_name).removesuffix(".onnx") + ".onnx", data)
