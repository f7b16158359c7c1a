"""The base of sources whose rows can be read by index."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from msir.dataset._iteration import Run
from msir.dataset._pipeline import Dataset, Stage
from msir.dataset._rows import Row
from msir.dataset._samplers import (
    BuiltinSampler,
    Population,
    RandomSampler,
    SequentialSampler,
    as_sampler,
)
from msir.dataset._workers import Job, Workers
from msir.dialects.dtypes import Array

__all__ = ["MappableDataset"]


class MappableDataset(Stage):
    """A source whose sampler chooses the rows. Subclasses define `_length` and `_load`."""

    def __init__(self, names: Sequence[str], sampler: BuiltinSampler, workers: Workers) -> None:
        super().__init__(names, self._rows)
        self._workers = workers
        self._set_sampler(sampler)
        self.num_parallel_workers = workers.count or 1
        self._calls_user_code = workers.user_code is not None
        self._members: Sequence[int] | None = None
        """The rows of this part of a split."""
        self._unseeded_passes = itertools.count()

    def _set_sampler(self, sampler: BuiltinSampler) -> None:
        self.sampler, self.num_samples, self.dataset_size = sampler, sampler.num_samples, None
        self.num_shards: int | None = getattr(sampler, "num_shards", None)
        self.shard_id: int | None = getattr(sampler, "shard_id", None)

    def _length(self) -> int:
        raise NotImplementedError

    def _load(self, index: int) -> Row:
        raise NotImplementedError

    def _labels(self, column: str) -> Sequence[Any]:
        self._checked(column)
        return [self._load(at)[column].item() for at in range(self._length())]

    def _population(self) -> Population:
        rows = Population(self._length(), self._labels)
        return rows if self._members is None else rows.subset(self._members)

    def _indices(self, generator: np.random.Generator) -> Iterator[int]:
        chosen, members = self.sampler._indices(self._population(), generator), self._members
        return chosen if members is None else (members[at] for at in chosen)

    def _rows(self, run: Run) -> Iterable[Row]:
        generator = run.next_pass(self)
        if self.is_sharded() and run.seed is None:
            # Shards must agree on an order, with or without a seed.
            generator = np.random.default_rng(next(self._unseeded_passes))
        return Job(self._indices(generator), lambda at, _: self._load(at), self._workers, run)

    def _counted(self) -> int:
        return self.sampler._count(self._population())

    def _parts(self, members: list[Array], seed: int, randomize: bool) -> Iterator[Dataset]:
        indices = np.fromiter(self._indices(np.random.default_rng([0, seed])), np.int64)
        for positions in members:
            part = copy.copy(self)
            part._members, part._unseeded_passes = indices[positions].tolist(), itertools.count()
            part.use_sampler(RandomSampler() if self.is_shuffled() else SequentialSampler())
            yield part

    def use_sampler(self, new_sampler: Any) -> None:
        """Replace the sampler."""
        self._set_sampler(as_sampler(new_sampler))

    def add_sampler(self, new_sampler: Any) -> None:
        """Let `new_sampler` choose from what the present sampler chooses."""
        sampler = as_sampler(new_sampler)
        sampler.add_child(self.sampler)
        self.use_sampler(sampler)

    def is_shuffled(self) -> bool:
        return self.sampler.is_shuffled()

    def is_sharded(self) -> bool:
        return self.sampler.is_sharded()
