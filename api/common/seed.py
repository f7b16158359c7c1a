"""The seed of initial weights, random operators and shuffling."""

from msir.runtime.functions import random

__all__ = ["get_seed", "set_seed"]

_seed: list[int | None] = [None]


def set_seed(seed: int) -> None:
    """Make what follows repeatable, and the same on every back end. NumPy's seed is set too."""
    random.set_seed(seed)
    _seed[0] = seed


def get_seed() -> int | None:
    return _seed[0]
