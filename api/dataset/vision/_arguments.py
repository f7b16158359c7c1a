"""The forms in which image transforms take sizes, paddings, colours and ranges."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msir.dataset.transforms._base import check_int, check_number, check_range

Size = int | Sequence[int]
Fill = int | Sequence[int]
Range = float | Sequence[float]


class Window(NamedTuple):
    top: int
    left: int
    height: int
    width: int


class Margins(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int


class AffineMap(NamedTuple):
    """A map about the centre of an image. Angles are in degrees, and pairs are (x, y)."""

    degrees: float = 0
    scale: float = 1
    shear: Sequence[float] = (0, 0)
    shift: Sequence[float] = (0, 0)


def ints(name: str, value: Any, lengths: Sequence[int], low: int = 1) -> tuple[int, ...]:
    """A sequence of one of these lengths, or a single int as a tuple of one."""
    values = tuple(value) if isinstance(value, Sequence) else (value,)
    if len(values) not in (1, *lengths):
        counts = " or ".join(map(str, lengths))
        raise ValueError(f"{name} must be an int or {counts} ints, got {value!r}")
    for item in values:
        check_int(name, item, low)
    return tuple(map(int, values))


def pair(name: str, value: Size, low: int = 1) -> tuple[int, int]:
    values = ints(name, value, [2], low)
    return values[0], values[-1]


def margins(padding: Size) -> Margins:
    """From one width, from (left and right, top and bottom), or from all four."""
    values = ints("padding", padding, [2, 4], 0)
    return Margins(*values * (4 // len(values)))


def color(fill_value: Fill) -> tuple[int, ...]:
    values = ints("fill_value", fill_value, [3], 0)
    check_int("fill_value", max(values), 0, 255)
    return values * (3 // len(values))


def symmetric_range(name: str, value: Range) -> tuple[float, float]:
    """A number x stands for (-x, x)."""
    if not isinstance(value, Sequence):
        check_number(name, value)
        return -value, value
    check_range(name, value, -float("inf"))
    return value[0], value[1]
