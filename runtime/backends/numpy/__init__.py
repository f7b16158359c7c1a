"""The back end that prints `loop` IR as a Python module that needs only NumPy."""

from collections.abc import Callable, Sequence
from contextvars import Context
from operator import call, is_
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from msir.dialects import loop
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Array
from msir.dialects.signature import entry_function, signature_of
from msir.runtime.backends import Executable
from msir.runtime.backends.numpy.module import to_python
from msir.runtime.backends.results import maker_of

__all__ = ["load", "to_python"]

_BUFFERED_ELEMENTS = 2048
"""With smaller buffers NumPy walks more rows where they lie, instead of copying them."""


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
    return _Program(module, namespace["prepare"]).run


class _Program:
    def __init__(self, module: ModuleOp, prepare: Callable[..., Callable[..., None]]) -> None:
        main = entry_function(module)
        (arguments, results), steady = signature_of(main), loop.steady_weights(main)
        self._prepare, self._makers = prepare, [maker_of(slot.spec) for slot in results]
        self._steady = [at for at in range(len(arguments)) if main.args[at] in steady]
        self._passed = [at for at in range(len(arguments)) if main.args[at] not in steady]
        self._idle: list[tuple[Context, Callable[..., None], Sequence[Array]]] = []
        """What `prepare` has given and no call is using, each with its weights."""

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        weights: Sequence[Array] = ()
        if self._steady:
            weights = [arguments[at] for at in self._steady]
            arguments = [arguments[at] for at in self._passed]
        try:
            context, function, earlier = self._idle.pop()
        except IndexError:
            context, function, earlier = self._prepared(weights)
        if weights and not all(map(is_, earlier, weights)):
            context, function, earlier = self._prepared(weights)
        results = [*map(call, self._makers)]
        context.run(function, *arguments, *results)
        self._idle.append((context, function, earlier))
        return results

    def _prepared(
        self, weights: Sequence[Array]
    ) -> tuple[Context, Callable[..., None], Sequence[Array]]:
        # NumPy keeps these settings in the context, which is cheaper to enter than `errstate`.
        context = Context()
        context.run(np.seterr, all="ignore")
        context.run(np.setbufsize, _BUFFERED_ELEMENTS)
        return context, context.run(self._prepare, *weights), weights
