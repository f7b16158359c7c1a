"""What a back end gives: a function from arrays to arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from msir.dialects.symbolic import is_static
from msir.runtime.execution.memory import Array, Buffer, Layout

Executable = Callable[[Sequence[Array]], Sequence[Array]]
"""From arrays of exactly the entry function's types to fresh arrays for its results."""


class CompiledModel(ABC):
    """An Executable that can keep what it derives from weights. Any thread may call it."""

    def __init__(self, arguments: Sequence[Layout]) -> None:
        self._arguments = list(arguments)

    @abstractmethod
    def run(self, arguments: Sequence[Buffer]) -> list[Buffer]:
        """The caller answers for the types. Weights are prepared again when their versions change."""

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        """Plain arrays may have changed since the last call, so weights are prepared each time."""
        arrays = [np.asarray(argument) for argument in arguments]
        given = [Layout(array.shape, array.dtype) for array in arrays]
        # A symbolic extent is checked as its symbols are bound.
        if len(given) != len(self._arguments) or not all(map(_may_fit, given, self._arguments)):
            wanted, found = (", ".join(map(str, types)) for types in (self._arguments, given))
            raise TypeError(f"this graph takes ({wanted}), got ({found})")
        return [result.array for result in self.run([Buffer.of(array) for array in arrays])]


def _may_fit(given: Layout, wanted: Layout) -> bool:
    return given == wanted if is_static(wanted.shape) else given.dtype == wanted.dtype
