"""The back end that prints `loop` IR as a Python module that needs only NumPy."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.dtypes import Array
from msir.runtime.backends import Executable
from msir.runtime.backends.numpy.module import to_python

__all__ = ["load", "to_python"]


def load(module: ModuleOp) -> Executable:
    namespace: dict[str, Any] = {"__name__": "msir_numpy"}
    exec(compile(to_python(module), "<msir numpy>", "exec"), namespace)

    def run(arguments: Sequence[Array]) -> Sequence[Array]:
        results: Sequence[Array] = namespace["main"](*arguments)
        return results

    return run
