"""The back end that prints `loop` IR as a Python module that needs only NumPy."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Array
from msir.runtime.backends import Executable
from msir.runtime.backends.numpy.module import to_python

__all__ = ["load", "to_python"]


def load(module: ModuleOp) -> Executable:
    namespace: dict[str, Any] = {"__name__": "msir_numpy"}
    try:
        code = compile(to_python(module), "<msir numpy>", "exec")
    except SyntaxError as error:
        if "too many" not in error.msg:
            raise
        raise refusal(
            NotImplementedError(f"the graph nests deeper than Python allows: {error.msg}"),
            "use the native back end",
        ) from None
    exec(code, namespace)

    def run(arguments: Sequence[Array]) -> Sequence[Array]:
        results: Sequence[Array] = namespace["main"](*arguments)
        return results

    return run
