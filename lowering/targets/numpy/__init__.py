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
from msir.lowering.targets.numpy.module import for_workers, to_python
from msir.runtime.execution.messages import failure
from msir.runtime.execution.workers import Executable, Stateless, Worker, Workers

__all__ = ["load", "to_python"]

_BUFFERED_ELEMENTS = 2048
"""With smaller buffers NumPy walks more rows where they lie, instead of copying them."""


def load(module: ModuleOp) -> Executable:
    namespace: dict[str, Any] = {"__name__": "msir_numpy"}
    printed = for_workers(module)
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
    main = entry_function(module)
    (arguments, results), steady = signature_of(main), loop.steady_weights(main)
    workers = Workers(
        partial(_Worker, namespace["prepare"]),
        steady=[at for at in range(len(arguments)) if main.args[at] in steady],
        results=[slot.spec for slot in results],
        passes_steady=False,
        self_made=printed.self_made,
    )
    if printed.is_stateless:
        context = _quiet_context()
        workers.stateless = Stateless(context.run(namespace["prepare"]), context)
    return workers


def _quiet_context() -> Context:
    """NumPy keeps these settings in the context, which is cheaper to enter than `errstate`."""
    context = Context()
    context.run(np.seterr, all="ignore")
    context.run(np.setbufsize, _BUFFERED_ELEMENTS)
    return context


class _Worker(Worker):
    def __init__(self, prepare: Callable[..., Callable[..., Any]]) -> None:
        self._prepare, self._context = prepare, _quiet_context()

    def run(self, arrays: Sequence[Array], new_weights: Sequence[Array] | None) -> Any:
        if new_weights is not None:
            self.fill = partial(self._context.run, self._context.run(self._prepare, *new_weights))
        return self.fill(*arrays)
