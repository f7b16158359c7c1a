"""A MindIR model as a Cell."""

from collections.abc import Mapping

from msir.lowering.importers.core.network import Network
from msir.nn._imported import ImportedModel
from msir.runtime.tensor import Tensor

__all__ = ["GraphCell"]


class GraphCell(ImportedModel):
    """Runs the graph that `ms.load` gave. `params_init` has new values for Parameters, by name.

    It is always compiled, in either mode. Its Parameters have the names that they had at export.
    """

    def __init__(self, graph: Network, params_init: Mapping[str, Tensor] | None = None) -> None:
        if not isinstance(graph, Network):
            raise TypeError(f"GraphCell takes the result of ms.load, got {type(graph).__name__}")
        if not isinstance(params_init, Mapping | None):
            raise TypeError(f"params_init must be a dict, got {type(params_init).__name__}")
        super().__init__(graph)
        self.graph, parameters = graph, self.parameters_dict()
        for name, value in (params_init or {}).items():
            if name not in parameters:
                raise ValueError(f"params_init has '{name}', which is no Parameter of the graph")
            if not isinstance(value, Tensor):
                raise TypeError(f"params_init needs a Tensor for '{name}'")
            old = parameters[name]
            if (value.dtype, value.shape) != (old.dtype, old.shape):
                raise ValueError(
                    f"'{name}' is {old.dtype}{list(old.shape)}, "
                    f"but params_init gives {value.dtype}{list(value.shape)}"
                )
            old.set_data(value)
