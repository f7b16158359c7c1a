"""The back end that prints `loop` IR as a Python module that needs only NumPy."""

from typing import Any

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.diagnostics import refusal
from msir.dialects.signature import entry_function
from msir.lowering.targets.numpy.model import NumpyModel
from msir.lowering.targets.numpy.module import for_model, to_python
from msir.lowering.targets.target import Target, numpy_target
from msir.runtime.execution.callbacks import failure

__all__ = ["load", "to_python"]


def load(module: ModuleOp, target: Target | None = None) -> NumpyModel:
    namespace: dict[str, Any] = {"__name__": "msir_numpy"}
    target = target or numpy_target()
    printed = for_model(module, target)
    try:
        code = compile(printed.source, "<msir numpy>", "exec")
    except SyntaxError as error:
        if "too many" not in error.msg:
            raise
        raise refusal(
            NotImplementedError(f"the graph nests deeper than Python allows: {error.msg}"),
            "use the native back end",
        ) from None
    exec(code, namespace)
    namespace["failure"] = failure
    return NumpyModel(entry_function(module), namespace["prepare"], printed.self_made, target)
