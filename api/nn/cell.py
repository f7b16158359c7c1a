"""The base class of networks."""

from typing import Any

from msir.common.api import CompiledFunction, jit
from msir.dialects.diagnostics import refusal
from msir.runtime.cell import CellBase
from msir.runtime.graph import call, current_graph
from msir.runtime.state import GRAPH_MODE, settings

__all__ = ["Cell"]


class Cell(CellBase):
    """A subclass computes in `construct`, which is compiled in graph mode."""

    _unversioned = frozenset({"_compiled"})
    _compiled: CompiledFunction | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if hasattr(self, "bprop"):
            raise refusal(NotImplementedError("a Cell's own bprop is not supported"))
        construct = self.construct
        if (
            settings.mode != GRAPH_MODE
            or current_graph() is not None
            or isinstance(construct, CompiledFunction)
        ):
            return call(construct, *args, **kwargs)
        if self._compiled is None or self._compiled._function != construct:
            self._compiled = jit(construct)
        assert self._compiled is not None
        return self._compiled(*args, **kwargs)
