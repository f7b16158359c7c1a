"""The rows of several datasets, one after another or side by side."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from msir.dataset._iteration import Run
from msir.dataset._reading import RowStream
from msir.dataset._rows import Row
from msir.dataset._samplers import DistributedSampler, RandomSampler
from msir.dataset._shuffling import SHUFFLE_BUFFER, shuffled


def check_sampler(sampler: DistributedSampler | RandomSampler) -> None:
    is_sharding = isinstance(sampler, DistributedSampler) and not sampler.is_shuffled()
    is_shuffling = isinstance(sampler, RandomSampler) and not sampler.replacement
    if not (is_sharding or is_shuffling) or sampler.num_samples or sampler.child_sampler:
        raise ValueError(
            "joined datasets take a DistributedSampler with shuffle=False or a RandomSampler, "
            "without num_samples, replacement or a child"
        )


def shard(sampler: DistributedSampler | RandomSampler | None) -> slice:
    """The positions that `sampler` keeps."""
    if not isinstance(sampler, DistributedSampler):
        return slice(None)
    first = (sampler.shard_id - max(sampler.offset, 0)) % sampler.num_shards
    return slice(first, None, sampler.num_shards)


def interleaved(
    parts: Sequence[RowStream], run: Run, generator: np.random.Generator
) -> Iterator[Row]:
    """The rows of all the parts, in a random order."""
    sources = [iter(part._rows(run)) for part in parts]
    turns = np.repeat(np.arange(len(sources)), list(map(len, parts)))
    rows = (row for at in generator.permutation(turns) for row in itertools.islice(sources[at], 1))
    return shuffled(rows, SHUFFLE_BUFFER, generator)


def zipped(parts: Sequence[RowStream], run: Run) -> Iterator[Row]:
    for group in zip(*(part._rows(run) for part in parts)):
        yield {name: row[name] for part, row in zip(parts, group) for name in part._names}
