"""Creation order. An object older than a compilation is captured state; a younger one is local."""

import itertools

clock = itertools.count()
"""A logical clock, which tells which of two objects was created first."""

_before_clock = itertools.count(-1, -1)


class Timestamped:
    """An object that records the reading of `clock` at its creation."""

    _born: int


def birth_of(value: Timestamped) -> int:
    return value._born


def set_birth(value: Timestamped, time: int) -> None:
    value._born = time


def backdate(value: Timestamped) -> None:
    """Make `value` older than every compilation, including one in progress.

    Global state that is created on first use needs this, or a graph would take it for a local.
    """
    value._born = next(_before_clock)
