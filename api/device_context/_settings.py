"""Functions that each set one entry of a device's configuration."""

from collections.abc import Callable
from typing import Any

from msir import context


def setter(config: str, key: str) -> Callable[[Any], None]:
    def set_entry(value: Any) -> None:
        context.set_context(**{config: {**context.get_context(config), key: value}})

    return set_entry
