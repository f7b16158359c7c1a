"""The seed of shuffling."""

import numpy as np

from msir.runtime.functions.random import get_seed, host_generator

__all__ = ["set_num_parallel_workers", "set_prefetch_size", "set_seed"]

_own: dict[np.random.Generator, tuple[int, np.random.Generator]] = {}
"""The state from `set_seed`, keyed by the global generator so that `msir.set_seed` overrides it."""


def set_seed(seed: int) -> None:
    """Make shuffling repeatable, as `msir.set_seed` does too."""
    _own.clear()
    _own[host_generator()] = seed, np.random.default_rng(seed)


def _current() -> tuple[int, np.random.Generator]:
    return _own.get(host_generator(), (get_seed() or 0, host_generator()))


def _generator() -> np.random.Generator:
    return _current()[1]


def _generator_of_shards(epoch: int) -> np.random.Generator:
    """Shards must agree on an order, so it depends on the seed and the epoch alone."""
    seed, _ = _current()
    return np.random.default_rng([epoch, seed])


def set_num_parallel_workers(num: int) -> None:
    """Has no effect, because a pipeline runs in the calling thread."""


def set_prefetch_size(size: int) -> None:
    """Has no effect, because a pipeline produces each row on demand."""
