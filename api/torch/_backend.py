"""The back end of `torch.compile`, which PyTorch finds by its entry point."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd

from msir.lowering.compiling import compiling
from msir.lowering.driver import backends
from msir.lowering.importers.torch.decomposing import decompositions
from msir.lowering.importers.torch.direct import to_aten
from msir.runtime.settings import settings
from msir.torch._graphs import CompiledGraph

_OPTIONS = ("backend", "freezing")


def compile_graph(
    module: Any,
    example_inputs: Sequence[Any],
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """AOTAutograd traces the forward and the backward graph, unless a direct trace will do."""
    if mode is not None:
        raise ValueError(f"the msir back end has no modes, got mode={mode!r}")
    options = options or {}
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise ValueError(
            f"the msir back end has the options {', '.join(_OPTIONS)}, got {unknown[0]!r}"
        )
    backend = backends.checked(options.get("backend", settings.backend))
    freezing = bool(options.get("freezing"))
    with compiling():
        aten = to_aten(module, example_inputs)
        if aten and (direct := CompiledGraph(aten, backend, freezing)).is_functional():
            return direct

    def compiler(graph: Any, inputs: Sequence[Any], **kind: bool) -> Any:
        return make_boxed_func(CompiledGraph(graph, backend, **kind))

    through_aten = aot_autograd(
        fw_compiler=partial(compiler, is_differentiated=True),
        inference_compiler=partial(compiler, freezing=freezing),
        decompositions=decompositions(),
    )
    return through_aten(module, example_inputs)
