"""Shuffling a stream through a buffer."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

SHUFFLE_BUFFER = 10_000
"""The rows held to shuffle a stream, where the program gives no number."""


def shuffled(items: Iterable[Any], size: int, generator: np.random.Generator) -> Iterator[Any]:
    """Draw each item at random from the next `size`."""
    source = iter(items)
    waiting = list(itertools.islice(source, size))
    while waiting:
        at = int(generator.integers(len(waiting)))
        waiting[at], waiting[-1] = waiting[-1], waiting[at]
        yield waiting.pop()
        waiting += itertools.islice(source, 1)
