"""What a case of the sweep is, and how its inputs are drawn."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    ours: Callable
    """Makes a Cell, or a function on Tensors."""
    theirs: Callable
    inputs: tuple
    """Functions that draw an array from a generator."""
    only_timed: bool = False
    """Whether the two results differ by design, as random ones do."""


def normal(*shape):
    return lambda rng: rng.standard_normal(shape, np.float32)


def uniform(*shape, low=0.05, high=0.95):
    return lambda rng: rng.uniform(low, high, shape).astype(np.float32)


def integers(*shape, low=0, high):
    return lambda rng: rng.integers(low, high, shape)


def distinct(count, high):
    return lambda rng: rng.permutation(high)[:count]


def signs(*shape):
    return lambda rng: rng.choice(np.float32([-1, 1]), shape)


def flags(*shape):
    return lambda rng: rng.random(shape) < 0.5
