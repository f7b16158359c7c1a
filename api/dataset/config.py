"""The seed of shuffling."""

from collections import Counter

import numpy as np

from msir.runtime.functions import random

__all__ = ["get_seed", "set_num_parallel_workers", "set_prefetch_size", "set_seed"]

_UNSEEDED = 5489
"""What MindSpore reports as the seed while there is none."""


def set_seed(seed: int) -> None:
    """Make shuffling repeatable, and seed `random` and NumPy. `msir.set_seed` does all that too."""
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"a seed must be an int of at least 0, got {seed!r}")
    random.seed_libraries(int(seed))
    random.Seeds.of_datasets = int(seed)


def get_seed() -> int:
    seed = random.Seeds.of_datasets
    return _UNSEEDED if seed is None else seed


class _Shuffling:
    """The random state of one iterator over a pipeline.

    With a seed, the order of a stage depends on that and on the number of the stage's pass alone.
    So equal pipelines agree in every epoch, however many rows each of them reads.
    """

    def __init__(self) -> None:
        self.seed = random.Seeds.of_datasets
        self._passes: Counter[object] = Counter()

    def next_pass(self, stage: object) -> np.random.Generator:
        self._passes[stage] += 1
        return np.random.default_rng(
            None if self.seed is None else [self._passes[stage], self.seed]
        )


def set_num_parallel_workers(num: int) -> None:
    """Has no effect, because a pipeline runs in the calling thread."""


def set_prefetch_size(size: int) -> None:
    """Has no effect, because a pipeline produces each row on demand."""
