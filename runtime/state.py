"""Objects whose attributes the library reads while compiling, and the process-wide settings."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Any, ClassVar

GRAPH_MODE = 0
PYNATIVE_MODE = 1


class Versioned:
    """Counts the changes to its attributes, so that one guard covers them all."""

    _version = 0
    _unversioned: ClassVar[Set[str]] = frozenset()

    def __setattr__(self, name: str, value: Any) -> None:
        changed = name not in self._unversioned and vars(self).get(name, self) is not value
        object.__setattr__(self, name, value)
        if changed:
            self._changed()

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._changed()

    def _changed(self) -> None:
        vars(self)["_version"] = self._version + 1


@dataclass
class Settings:
    mode: int = PYNATIVE_MODE
    strict: bool = False
    backend: str = "native"
    dump_directory: str | None = None


settings = Settings()
