"""The back end that prints `loop` IR as a Python module that needs only NumPy."""

from collections.abc import Callable, Sequence
from contextvars import Context
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from msir.dialects import loop
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Array
from msir.dialects.signature import entry_function, signature_of
from msir.runtime.backends import Executable
from msir.runtime.backends.numpy.module import printed, to_python
from msir.runtime.backends.workers import Results, Worker, Workers

__all__ = ["load", "to_python"]

_BUFFERED_ELEMENTS = 2048
"""With smaller buffers NumPy walks more rows where they lie, instead of copying them."""


def load(module: ModuleOp) -> Executable:
    namespace: dict[str, Any] = {"__name__": "msir_numpy"}
    source, optional_results = printed(module)
    try:
        code = compile(source, "<msir numpy>", "exec")
    except SyntaxError as error:
        if "too many" not in error.msg:
            raise
        raise refusal(
            NotImplementedError(f"the graph nests deeper than Python allows: {error.msg}"),
            "use the native back end",
        ) from None
    exec(code, namespace)
    main = entry_function(module)
    (arguments, results), steady = signature_of(main), loop.steady_weights(main)
    return Workers(
        partial(_Worker, namespace["prepare"]),
        steady=[at for at in range(len(arguments)) if main.args[at] in steady],
        results=[slot.spec for slot in results],
        passes_steady=False,
        self_made=optional_results,
    )


class _Worker(Worker):
    fill: Callable[..., Sequence[Array]]

    def __init__(self, prepare: Callable[..., Callable[..., Sequence[Array]]]) -> None:
        # NumPy keeps these settings in the context, which is cheaper to enter than `errstate`.
        self._prepare, self._context = prepare, Context()
        self._context.run(np.seterr, all="ignore")
        self._context.run(np.setbufsize, _BUFFERED_ELEMENTS)

    def run(
        self, passed: Sequence[Array], results: Results, new_weights: Sequence[Array] | None
    ) -> Sequence[Array]:
        if new_weights is not None:
            self.fill = partial(self._context.run, self._context.run(self._prepare, *new_weights))
        return self.fill(*passed, *results)
