"""Objects whose attributes the library reads while compiling."""

from collections.abc import Set
from typing import Any, ClassVar, Self

from msir.runtime.settings import GRAPH_MODE as GRAPH_MODE
from msir.runtime.settings import PYNATIVE_MODE as PYNATIVE_MODE
from msir.runtime.settings import settings as settings
from msir.runtime.tensor.birth import Timestamped, clock


class Versioned(Timestamped):
    """Keeps a version that each change of an attribute increments, so one guard covers them all."""

    _version = 0
    _unversioned: ClassVar[Set[str]] = frozenset()
    """Attributes that compiled code does not depend on."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        made = super().__new__(cls)
        object.__setattr__(made, "_born", next(clock))
        return made

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name != "_born" and name not in self._unversioned
        }

    def __setattr__(self, name: str, value: Any) -> None:
        changed = name not in self._unversioned and vars(self).get(name, self) is not value
        object.__setattr__(self, name, value)
        if changed:
            self._changed()

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._changed()

    def _changed(self) -> None:
        object.__setattr__(self, "_version", self._version + 1)
