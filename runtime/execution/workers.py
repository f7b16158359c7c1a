"""Calling code that fills its results, from any number of threads."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import Context
from operator import is_
from typing import Any, NamedTuple, TypeVar

from msir.dialects.dtypes import Array, Spec, spec_of_array
from msir.runtime.execution.results import maker_of

Executable = Callable[[Sequence[Array]], Sequence[Array]]
"""From arrays of exactly the entry function's types to fresh arrays for its results."""

Item = TypeVar("Item")


class Worker(ABC):
    """The memory for one call at a time, and what was computed in it from the steady weights."""

    weights: Sequence[Array] | None = None
    fill: Callable[..., Any]
    """Runs on the passed arguments and results, once `run` has had the same `weights`.

    It gives the results that it makes itself: the only one, or a tuple of several. It gives False,
    and does nothing, if it cannot take these arrays as they are.
    """

    @abstractmethod
    def run(self, arrays: Sequence[Array], new_weights: Sequence[Array] | None) -> Any:
        """`fill` for any arrays. `new_weights` is None if they are those of the last call."""


class Stateless(NamedTuple):
    """A `fill` that keeps no memory, and so needs no worker, with the context that it runs in."""

    fill: Callable[..., Any]
    context: Context


class Workers:
    """An executable.

    `steady` has the positions of the arguments that workers prepare for, and `self_made` those of
    the results that they make themselves.
    """

    stateless: Stateless | None = None

    def __init__(
        self,
        hire: Callable[[], Worker],
        steady: Sequence[int],
        results: Sequence[Spec],
        passes_steady: bool,
        self_made: Sequence[int] = (),
    ) -> None:
        self._hire, self.steady, self.self_made = hire, steady, self_made
        self._results = results
        self._withheld = frozenset(() if passes_steady else steady)
        self.makers = {at: maker_of(spec) for at, spec in enumerate(results) if at not in self_made}
        # A list would free and allocate its memory on each call.
        self.idle: deque[Worker] = deque()
        """One whose call fails does not come back, since its memory may be half prepared."""

    def passed(self, arguments: Sequence[Item]) -> Sequence[Item]:
        """Those that a worker's `fill` takes."""
        if not self._withheld:
            return arguments
        return [argument for at, argument in enumerate(arguments) if at not in self._withheld]

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        results = [make() for make in self.makers.values()]
        made = self.fill(arguments, results)
        for at, array in zip(self.self_made, made if isinstance(made, tuple) else [made]):
            assert spec_of_array(array) == self._results[at]
            results.insert(at, array)
        return results

    def fill(self, arguments: Sequence[Array], results: Sequence[Array]) -> Any:
        """What a worker's `fill` gives, for all the arguments and the results of `makers`."""
        weights = [*map(arguments.__getitem__, self.steady)]
        try:
            worker = self.idle.pop()
        except IndexError:
            worker = self._hire()
        is_prepared = worker.weights is not None and all(map(is_, worker.weights, weights))
        made = worker.run([*self.passed(arguments), *results], None if is_prepared else weights)
        worker.weights = weights
        self.idle.append(worker)
        return made
