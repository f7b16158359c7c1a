"""What a back end gives: a function from arrays to arrays."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from msir.dialects.symbolic import is_static
from msir.runtime.execution.memory import Array, Buffer, Layout

Executable = Callable[[Sequence[Array]], Sequence[Array]]
"""From arrays of exactly the entry function's types to fresh arrays for its results."""


class Donations:
    """The buffers of arguments that a call may overwrite, by the result that each then holds."""

    def __init__(self) -> None:
        self.buffers: dict[int, Buffer] = {}
        self.interruption: BaseException | None = None
        """What a signal handler raised once they were written. The caller raises it at its end."""


class CompiledModel:
    """An Executable that can keep what it derives from weights. Any thread may call it."""

    aliases: Mapping[int, int] = {}
    """For each result that may be written over an argument, the position of that argument."""

    def __init__(self, arguments: Sequence[Layout]) -> None:
        self._arguments = list(arguments)

    @abstractmethod
    def run(self, arguments: Sequence[Buffer]) -> list[Buffer]:
        """The caller answers for the types. Weights are prepared again when their versions change."""

    def run_in_place(self, arguments: Sequence[Buffer], donations: Donations) -> list[Buffer]:
        """As `run`, with buffers for some of the `aliases`. A call that fails has written none."""
        raise NotImplementedError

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
