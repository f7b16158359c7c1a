"""The orders in which a source's rows are read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from msir.dataset import config

__all__ = ["DistributedSampler", "RandomSampler", "SequentialSampler"]


@dataclass
class SequentialSampler:
    start_index: int | None = None
    num_samples: int | None = None

    def _indices(self, size: int, epoch: int) -> Sequence[int]:
        return range(self.start_index or 0, size)[: self.num_samples or None]


@dataclass
class RandomSampler:
    replacement: bool = False
    num_samples: int | None = None

    def _indices(self, size: int, epoch: int) -> Sequence[int]:
        generator, count = config._generator(), self.num_samples or size
        drawn = (
            generator.integers(size, size=count)
            if self.replacement
            else generator.permutation(size)[:count]
        )
        return list(map(int, drawn))


@dataclass
class DistributedSampler:
    """Every `num_shards`-th row. Shards have one length, so the last may wrap round."""

    num_shards: int
    shard_id: int
    shuffle: bool = True
    num_samples: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.shard_id < self.num_shards:
            raise ValueError(
                f"shard_id must be from 0 to below num_shards, got {self.shard_id} of {self.num_shards}"
            )

    def _indices(self, size: int, epoch: int) -> Sequence[int]:
        # Shards must agree on the order, so it depends on the epoch alone.
        generator = config._generator() if self.num_shards == 1 else np.random.default_rng(epoch)
        order = generator.permutation(size) if self.shuffle else np.arange(size)
        own = range(self.shard_id, -(-size // self.num_shards) * self.num_shards, self.num_shards)
        return [int(order[at % size]) for at in own[: self.num_samples or None]]
