"""A Storage whose elements are computed when they are first read."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from msir.dialects.dtypes import Array, Spec
from msir.runtime.execution.memory import new_version
from msir.runtime.tensor.storage import Storage


class Deferred(Storage):
    """Its slot `_contents` starts empty, so a value that is replaced unread is never computed."""

    __slots__ = ("_compute",)

    def __init__(self, spec: Spec, compute: Callable[[], Array], version: int = 0) -> None:
        self._start(spec, None, None, version or new_version())
        del self._contents
        self._compute: Callable[[], Array] | None = compute if version else cache(compute)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name != "_contents":
                raise AttributeError(name)
            self._contents, self._compute = self._compute(), None
            return self._contents

    @property
    def is_pending(self) -> bool:
        return self._compute is not None

    def copy(self) -> Storage:
        if self._compute is None:
            return super().copy()
        return Deferred(self.spec, self._compute, self._version)

    def assign(self, source: Storage) -> None:
        super().assign(source)
        self._compute = None
