"""ONNX's standard backend interface, on the CPU."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import defs, helper
from onnx.backend.base import BackendRep, namedtupledict

from msir.dialects.dtypes import spec_of_array
from msir.lowering.importers.onnx.small_types import SMALL_TYPES
from msir.lowering.importers.onnx.types import type_of
from msir.onnx._model import Model
from msir.runtime.tensor import Tensor

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class _Prepared(BackendRep):
    def __init__(self, source: onnx.ModelProto, backend: str) -> None:
        self._model = Model(source, backend)
        self._outputs = namedtupledict("Outputs", self._model.output_names)
        self._codes = [y.type.tensor_type.elem_type for y in source.graph.output]

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is an array, a sequence of them, or a dict of them by name."""
        if kwargs:
            raise TypeError(f"run takes no options, got {', '.join(kwargs)}")
        if isinstance(inputs, Mapping):
            results = self._model(**{name: _held(x) for name, x in inputs.items()})
        elif isinstance(inputs, np.ndarray | np.generic):
            results = self._model(_held(inputs))
        else:
            results = self._model(*map(_held, inputs))
        results = [results] if len(self._codes) == 1 else results
        return self._outputs(*map(_returned, results, self._codes))


def _held(value: Any) -> Any:
    """An input as a Model takes it. A list of arrays is a sequence."""
    if value is None:
        return None
    if isinstance(value, list) and all(isinstance(x, np.ndarray) for x in value):
        return value
    array = np.asarray(value)
    small = (kind for kind in SMALL_TYPES.values() if kind.name == array.dtype.name)
    return array.astype(kind.holder.numpy) if (kind := next(small, None)) else array


def _returned(value: Any, code: int) -> Any:
    if not isinstance(value, Tensor):
        return value and [*map(np.array, value)]
    return (
        np.array(value).astype(SMALL_TYPES[code].numpy) if code in SMALL_TYPES else np.array(value)
    )


def supports_device(device: str) -> bool:
    return device in ("CPU", "CPU:0")


def prepare(
    model: onnx.ModelProto,
    device: str = "CPU",
    *,
    backend: str = "",
    rtol: float | None = None,
    atol: float | None = None,
) -> BackendRep:
    """`backend` is that of `jit`. ONNX's test runner also passes the tolerances that it applies."""
    if not supports_device(device):
        raise ValueError(f"the only device is the CPU, got {device!r}")
    return _Prepared(model, backend)


def is_compatible(model: onnx.ModelProto, device: str = "CPU") -> bool:
    """Whether every operator of `model`, and the type of every input, is supported."""
    try:
        return supports_device(device) and bool(prepare(model, device))
    except NotImplementedError:
        return False


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", *, backend: str = ""
) -> tuple[Any, ...]:
    results: tuple[Any, ...] = prepare(model, device, backend=backend).run(inputs)
    return results


def run_node(
    node: onnx.NodeProto,
    inputs: Sequence[Any],
    device: str = "CPU",
    outputs_info: Sequence[tuple[Any, Sequence[int]]] | None = None,
    *,
    opset_version: int | None = None,
    backend: str = "",
) -> tuple[Any, ...]:
    """`outputs_info` gives the dtype and the shape that each result must have."""
    arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
    graph = helper.make_graph(
        [node],
        node.op_type,
        [helper.make_value_info(name, type_of(spec_of_array(x))) for name, x in arrays.items()],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    opset = helper.make_opsetid("", opset_version or defs.onnx_opset_version())
    model = helper.make_model(graph, opset_imports=[opset])
    results = run_model(model, arrays, device, backend=backend)
    if outputs_info is not None:
        found = [(y.dtype, y.shape) for y in results]
        if found != [(np.dtype(dtype), tuple(shape)) for dtype, shape in outputs_info]:
            raise ValueError(f"{node.op_type} gives {found}, but outputs_info is {outputs_info}")
    return results
