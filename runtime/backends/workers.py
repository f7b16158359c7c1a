"""Calling code that fills its results, from any number of threads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Sequence
from operator import is_
from typing import TypeVar

from msir.dialects.dtypes import Array, Spec
from msir.runtime.backends.results import maker_of

Item = TypeVar("Item")
Results = Sequence[Array | None]


class Worker(ABC):
    """The memory for one call at a time, and what was computed in it from the steady weights."""

    weights: Sequence[Array] | None = None
    fill: Callable[..., bool | Sequence[Array]]
    """Runs on the passed arguments and the results, once `run` has had the same `weights`.

    It gives False, and does nothing, if it cannot take these arrays as they are. A worker that
    makes some results itself is passed None for them, and gives all the results.
    """

    @abstractmethod
    def run(
        self, passed: Sequence[Array], results: Results, new_weights: Sequence[Array] | None
    ) -> Sequence[Array]:
        """`fill` for any arrays. `new_weights` is None if they are those of the last call."""


class Workers:
    """An executable.

    `steady` has the positions of the arguments that workers prepare for, and `self_made` those of
    the results that they make themselves.
    """

    def __init__(
        self,
        hire: Callable[[], Worker],
        steady: Sequence[int],
        results: Sequence[Spec],
        passes_steady: bool,
        self_made: Container[int] = (),
    ) -> None:
        self._hire, self.steady = hire, steady
        self._withheld = frozenset(() if passes_steady else steady)
        self.makers = [None if at in self_made else maker_of(s) for at, s in enumerate(results)]
        self.idle: list[Worker] = []
        """One whose call fails does not come back, since its memory may be half prepared."""

    def passed(self, arguments: Sequence[Item]) -> Sequence[Item]:
        """Those that a worker's `fill` takes."""
        if not self._withheld:
            return arguments
        return [argument for at, argument in enumerate(arguments) if at not in self._withheld]

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        return [*self.fill(arguments, [make() if make else None for make in self.makers])]

    def fill(self, arguments: Sequence[Array], results: Results) -> Sequence[Array]:
        weights = [*map(arguments.__getitem__, self.steady)]
        try:
            worker = self.idle.pop()
        except IndexError:
            worker = self._hire()
        is_prepared = worker.weights is not None and all(map(is_, worker.weights, weights))
        filled = worker.run(self.passed(arguments), results, None if is_prepared else weights)
        worker.weights = weights
        self.idle.append(worker)
        return filled
