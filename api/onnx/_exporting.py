"""A `ge` module, or a network, as an ONNX model."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from msir.common._exporting import optimised, traced, warn_of_what_is_fixed
from msir.dialects.diagnostics import annotated
from msir.dialects.dtypes import Array
from msir.lowering.exporters.onnx.model import Interface, names_for, serialize
from msir.lowering.importers.core.rules import unsupported
from msir.runtime.files import write_whole


def write_module(module: ModuleOp, weights: Mapping[str, Array]) -> bytes:
    """The bytes of an ONNX model that computes the entry function of `module`, which is left as it is."""
    return serialize(optimised(module), weights, Interface())


def _as_names(what: str, names: Sequence[str] | None) -> list[str]:
    if names is not None and not (
        isinstance(names, list | tuple) and all(isinstance(name, str) and name for name in names)
    ):
        raise ValueError(f"{what} must be a list of names, got {names!r}")
    return list(names or ())


def _axis_names(dynamic_axes: Any) -> dict[str, dict[int, str]]:
    """An entry may also be a list of axes, which are then named after their place."""
    if not isinstance(dynamic_axes, dict) or not all(
        isinstance(axes, dict | list | tuple) for axes in dynamic_axes.values()
    ):
        raise ValueError(
            f"dynamic_axes must be a dict such as {{'x': {{0: 'batch'}}}}, got {dynamic_axes!r}"
        )
    return {
        name: axes if isinstance(axes, dict) else {axis: f"{name}_{axis}" for axis in axes}
        for name, axes in dynamic_axes.items()
    }


def export(
    net: Callable[..., Any],
    *inputs: Any,
    file_name: str | os.PathLike[str],
    file_format: str = "ONNX",
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    export_params: bool = True,
    keep_initializers_as_inputs: bool = False,
    dynamic_axes: Mapping[str, Any] | None = None,
) -> None:
    """Write `net`, compiled for `inputs`, to `file_name`, which gains `.onnx` if it lacks that.

    An axis is free in the model if a placeholder among `inputs`, `net.set_inputs` or `dynamic_axes`
    says so. The last maps the name of an input or an output to `{axis: name}`.
    """
    if file_format != "ONNX":
        raise unsupported(f"the file format {file_format!r}", "ms.export writes the other formats")
    interface = Interface(
        _as_names("input_names", input_names),
        _as_names("output_names", output_names),
        _axis_names({} if dynamic_axes is None else dynamic_axes),
        export_params,
        keep_initializers_as_inputs,
    )

    names_of = partial(names_for, "input", given=interface.input_names)
    trace = traced(net, inputs, names_of, interface.axis_names)
    with annotated():
        data = serialize(trace.module, trace.weights, interface)
    warn_of_what_is_fixed(trace)
    write_whole(os.fspath(file_name).removesuffix(".onnx") + ".onnx", data)
