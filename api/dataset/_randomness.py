"""The random numbers of transforms.

A pipeline gives each row its own generator, so a seed fixes the result whichever worker maps it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

_OF_ROW: ContextVar[np.random.Generator | None] = ContextVar("generator", default=None)


def generator() -> np.random.Generator:
    """The generator of the row being mapped. Outside a pipeline it follows `numpy.random`."""
    return _OF_ROW.get() or np.random.default_rng(np.random.randint(1 << 62, dtype=np.int64))


@contextmanager
def seeded(entropy: Sequence[int] | None) -> Iterator[None]:
    """Let the transforms inside draw from a generator with this seed."""
    token = _OF_ROW.set(np.random.default_rng(entropy))
    try:
        yield
    finally:
        _OF_ROW.reset(token)
