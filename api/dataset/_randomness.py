"""The random numbers of transforms.

A pipeline gives each row its own generator, so a seed fixes the result whichever worker maps it.
"""

from collections.abc import Sequence
from contextvars import ContextVar

import numpy as np

_OF_ROW: ContextVar["seeded | None"] = ContextVar("generator", default=None)


def generator() -> np.random.Generator:
    """The generator of the row being mapped. Outside a pipeline it follows `numpy.random`."""
    if row := _OF_ROW.get():
        return row.generator()
    return np.random.default_rng(np.random.randint(1 << 62, dtype=np.int64))


class seeded:
    """A context in which transforms draw from a generator with this seed."""

    def __init__(self, entropy: Sequence[int] | None) -> None:
        self._entropy = entropy
        self._generator: np.random.Generator | None = None

    def generator(self) -> np.random.Generator:
        # Seeding costs more than a small transform, and most rows draw nothing.
        self._generator = self._generator or np.random.default_rng(self._entropy)
        return self._generator

    def __enter__(self) -> None:
        self._token = _OF_ROW.set(self)

    def __exit__(self, *_: object) -> None:
        _OF_ROW.reset(self._token)
