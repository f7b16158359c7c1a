"""What the transforms of every package share: a base class and checks of arguments."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Self

from msir.dialects.diagnostics import refusal


class Transform:
    """A function for `Dataset.map`. It keeps no state between calls, so threads can share it."""

    def device(self, device_target: str = "CPU") -> Self:
        if device_target != "CPU":
            raise refusal(
                NotImplementedError(f"msir runs transforms on the CPU, not on '{device_target}'")
            )
        return self


def check_number(name: str, value: Any, low: float = 0, high: float = float("inf")) -> None:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} must be between {low} and {high}, got {value!r}")


def check_positive(name: str, value: Any) -> None:
    check_number(name, value)
    if value == 0:
        raise ValueError(f"{name} must be greater than 0")


def check_int(name: str, value: Any, low: float = 1, high: float = float("inf")) -> None:
    if not isinstance(value, Integral):
        raise TypeError(f"{name} must be an int, got {value!r}")
    check_number(name, value, low, high)


def check_probability(name: str, value: Any) -> None:
    check_number(name, value, 0, 1)


def check_range(name: str, value: Any, low: float = 0, high: float = float("inf")) -> None:
    if not isinstance(value, Sequence) or len(value) != 2:
        raise TypeError(f"{name} must be a pair (min, max), got {value!r}")
    for end in value:
        check_number(name, end, low, high)
    if value[0] > value[1]:
        raise ValueError(f"{name} must be in the order (min, max), got {value!r}")
