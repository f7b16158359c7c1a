"""Checks of the arguments of Cells."""

from collections.abc import Collection
from typing import Any

from msir.nn.cell import Cell
from msir.runtime.tensor import Tensor


def sizes(**named: Any) -> None:
    for name, size in named.items():
        if isinstance(size, bool) or not hasattr(size, "__index__"):
            raise TypeError(f"{name} must be an int, got {size!r}")
        if size < 1:
            raise ValueError(f"{name} must be positive, got {size}")


def fractions(**named: float) -> None:
    for name, value in named.items():
        if not 0 <= value <= 1:
            raise ValueError(f"{name} must be between 0 and 1, got {value}")


def positive(**named: float) -> None:
    for name, value in named.items():
        if not value > 0:
            raise ValueError(f"{name} must be positive, got {value}")


def not_negative(**named: float) -> None:
    for name, value in named.items():
        if not value >= 0:
            raise ValueError(f"{name} cannot be negative, got {value}")


def one_of(choices: Collection[str], **named: str) -> None:
    for name, value in named.items():
        if value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")


def rank(cell: Cell, x: Tensor, *ranks: int) -> None:
    if x.ndim not in ranks:
        raise ValueError(
            f"{cell.cls_name} needs an input of rank {' or '.join(map(str, ranks))}, got shape {x.shape}"
        )
