"""Objects whose attributes the library reads while compiling."""

from collections.abc import Set
from typing import Any, ClassVar, Self

from msir.runtime.tensor.birth import Timestamped, clock
from msir.runtime.tensor.graph import current_graph


class Versioned(Timestamped):
    """Reports each change of an attribute: to the graph under construction, or in its version."""

    _msir_version = 0
    _msir_unversioned: ClassVar[Set[str]] = frozenset()
    """Attributes that compiled code does not depend on."""

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        made = super().__new__(cls)
        object.__setattr__(made, "_born", next(clock))
        return made

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name != "_born" and name not in self._msir_unversioned
        }

    def __setattr__(self, name: str, value: Any) -> None:
        is_change = vars(self).get(name, self) is not value
        if is_change:
            self._msir_before_change(name)
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        self._msir_before_change(name)
        object.__delattr__(self, name)

    def _msir_before_change(self, name: str) -> None:
        if name in self._msir_unversioned or name == "_born":
            return
        if graph := current_graph():
            graph.before_setattr(self, name)
        else:
            object.__setattr__(self, "_msir_version", self._msir_version + 1)
