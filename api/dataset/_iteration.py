"""Iterators over a pipeline, and the state that one of them hands to the stages."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from msir.dataset import config
from msir.runtime.functions import random


@dataclass(frozen=True)
class Run:
    """The state of one iterator.

    With a seed, the order of a stage depends on that and on the number of the stage's pass alone.
    So equal pipelines agree in every epoch, however many rows each of them reads.
    """

    seed: int | None = field(default_factory=lambda: random.Seeds.of_datasets)
    passes: Counter[object] = field(default_factory=Counter)
    transform_seed: int | None = field(default_factory=lambda: random.Seeds.of_datasets)
    transform_passes: Counter[object] = field(default_factory=Counter)
    epoch: int = 0
    rows_per_step: int = 1
    """How many rows of this stage make up one item for the consumer."""
    has_workers: bool = field(default_factory=lambda: not config.get_debug_mode())

    def next_pass(self, stage: object) -> np.random.Generator:
        """The generator that orders the rows of `stage`."""
        self.passes[stage] += 1
        return np.random.default_rng(None if self.seed is None else [self.passes[stage], self.seed])

    def transform_entropy(self, stage: object) -> list[int]:
        """What the generators of the rows have in common in the next pass of `stage`."""
        self.transform_passes[stage] += 1
        seed = fresh_seed() if self.transform_seed is None else self.transform_seed
        return [seed, self.transform_passes[stage]]

    def batched(self, batch_size: int) -> Self:
        return replace(self, rows_per_step=self.rows_per_step * batch_size)

    def in_fixed_order(self, seed: int) -> Self:
        """A run that orders rows the same way for each `seed`. Transforms still vary."""
        return replace(self, seed=seed, passes=Counter())


def fresh_seed() -> int:
    return int(np.random.default_rng().integers(1 << 62))


class Epochs:
    """An iterator that restarts whenever it is exhausted."""

    def __init__(
        self, start: Callable[[Run], Iterator[Any]], num_epochs: int, names: list[str]
    ) -> None:
        self._start, self._num_epochs, self._names = start, num_epochs, names
        self._run = Run(epoch=-1)
        self._items: Iterator[Any] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._items is None:
            if self._run.epoch + 1 == self._num_epochs:
                raise RuntimeError("this iterator has given all of its num_epochs")
            self._run = replace(self._run, epoch=self._run.epoch + 1)
            self._items = self._start(self._run)
        try:
            return next(self._items)
        except StopIteration:
            self._items = None
            raise

    def get_col_names(self) -> list[str]:
        return list(self._names)

    def stop(self) -> None:
        """Drop the rest of this epoch, which ends its workers."""
        self._items = None

    release = stop
