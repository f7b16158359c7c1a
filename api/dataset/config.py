"""The seed of shuffling."""

import numpy as np

from msir.runtime.functions.random import host_generator

__all__ = ["set_num_parallel_workers", "set_prefetch_size", "set_seed"]

_own: dict[np.random.Generator, np.random.Generator] = {}
"""The generator of `set_seed`, under the global one, so that a later `msir.set_seed` wins."""


def set_seed(seed: int) -> None:
    """Make shuffling repeatable, as `msir.set_seed` does too."""
    _own.clear()
    _own[host_generator()] = np.random.default_rng(seed)


def _generator() -> np.random.Generator:
    return _own.get(host_generator(), host_generator())


def set_num_parallel_workers(num: int) -> None:
    """This changes no row: a pipeline runs in the calling thread."""


def set_prefetch_size(size: int) -> None:
    """This changes no row: a pipeline makes each when it is asked for."""
