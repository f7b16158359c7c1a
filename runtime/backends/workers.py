"""Calling code that fills its results, from any number of threads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from operator import call, is_
from typing import TypeVar

from msir.dialects.dtypes import Array, Spec
from msir.runtime.backends.results import maker_of

Item = TypeVar("Item")


class Worker(ABC):
    """The memory for one call at a time, and what was computed in it from the steady weights."""

    weights: Sequence[Array] | None = None
    fill: Callable[..., bool | None]
    """Runs on the passed arguments and the results, once `run` has had the same `weights`.

    It gives False, and does nothing, if it cannot take these arrays as they are.
    """

    @abstractmethod
    def run(self, arrays: Sequence[Array], new_weights: Sequence[Array] | None) -> None:
        """`fill` for any arrays. `new_weights` is None if they are those of the last call."""


class Workers:
    """An executable. `steady` has the positions of the arguments that workers prepare for."""

    def __init__(
        self,
        hire: Callable[[], Worker],
        steady: Sequence[int],
        results: Sequence[Spec],
        passes_steady: bool,
    ) -> None:
        self._hire, self.steady = hire, steady
        self._withheld = frozenset(() if passes_steady else steady)
        self.makers = [maker_of(spec) for spec in results]
        self.idle: list[Worker] = []
        """One whose call fails does not come back, since its memory may be half prepared."""

    def passed(self, arguments: Sequence[Item]) -> Sequence[Item]:
        """Those that a worker's `fill` takes."""
        if not self._withheld:
            return arguments
        return [argument for at, argument in enumerate(arguments) if at not in self._withheld]

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        results = [*map(call, self.makers)]
        self.fill(arguments, results)
        return results

    def fill(self, arguments: Sequence[Array], results: Sequence[Array]) -> None:
        weights = [*map(arguments.__getitem__, self.steady)]
        try:
            worker = self.idle.pop()
        except IndexError:
            worker = self._hire()
        is_prepared = worker.weights is not None and all(map(is_, worker.weights, weights))
        worker.run([*self.passed(arguments), *results], None if is_prepared else weights)
        worker.weights = weights
        self.idle.append(worker)
