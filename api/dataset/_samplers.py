"""Samplers, which decide the order in which the rows of a source are read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from msir.dataset._pipeline import check_count

__all__ = ["DistributedSampler", "RandomSampler", "SequentialSampler"]


@dataclass
class SequentialSampler:
    start_index: int | None = None
    num_samples: int | None = None

    def __post_init__(self) -> None:
        check_count("start_index", self.start_index or 0, 0)
        check_count("num_samples", self.num_samples or 0, 0)

    def _indices(self, size: int, generator: np.random.Generator) -> Sequence[int]:
        return range(self.start_index or 0, size)[: self.num_samples or None]


@dataclass
class RandomSampler:
    replacement: bool = False
    num_samples: int | None = None

    def __post_init__(self) -> None:
        check_count("num_samples", self.num_samples or 0, 0)

    def _count(self, size: int) -> int:
        wanted = self.num_samples or size
        return wanted if self.replacement else min(wanted, size)

    def _indices(self, size: int, generator: np.random.Generator) -> Sequence[int]:
        count = self._count(size)
        if self.replacement:
            return list(map(int, generator.integers(size, size=count)))
        return list(map(int, generator.permutation(size)[:count]))


@dataclass
class DistributedSampler:
    """Every `num_shards`-th row. Shards have equal lengths, so the last may wrap around."""

    num_shards: int
    shard_id: int
    shuffle: bool = True
    num_samples: int | None = None

    def __post_init__(self) -> None:
        check_count("num_samples", self.num_samples or 0, 0)
        if not 0 <= self.shard_id < self.num_shards:
            raise ValueError(
                f"shard_id must be from 0 to below num_shards, got {self.shard_id} of {self.num_shards}"
            )

    def _indices(self, size: int, generator: np.random.Generator) -> Sequence[int]:
        order = generator.permutation(size) if self.shuffle else np.arange(size)
        padded_size = math.ceil(size / self.num_shards) * self.num_shards
        own = range(self.shard_id, padded_size, self.num_shards)
        return [int(order[at % size]) for at in own[: self.num_samples or None]]
