"""The sizes and the members of the parts of a split."""

import math
from collections.abc import Sequence

import numpy as np

from msir.dialects.dtypes import Array


def partition(size: int, sizes: Sequence[float], seed: int | None) -> list[Array]:
    """The positions in each part. They are consecutive if there is no seed."""
    order = np.arange(size) if seed is None else np.random.default_rng(seed).permutation(size)
    return np.split(order, np.cumsum(_counts(size, sizes))[:-1])


def _counts(size: int, sizes: Sequence[float]) -> list[int]:
    if all(isinstance(part, int | np.integer) for part in sizes):
        counts = list(map(int, sizes))
        if sum(counts) != size:
            raise ValueError(f"the sizes {counts} must add up to the dataset's {size} rows")
    else:
        if not math.isclose(sum(sizes), 1, abs_tol=1e-5):
            raise ValueError(f"the fractions {list(sizes)} must add up to 1")
        counts = [round(part * size) for part in sizes]
        # The first part that can bear it makes up for the rounding.
        excess = sum(counts) - size
        counts[next((at for at, count in enumerate(counts) if count > excess), 0)] -= excess
    if min(counts, default=0) < 1:
        raise ValueError(f"splitting {size} rows by {list(sizes)} leaves a part empty")
    return counts
