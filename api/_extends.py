"""MindSpore's private decorator for the `__init__` of a Cell."""

from collections.abc import Callable
from typing import Any

__all__ = ["cell_attr_register"]


def cell_attr_register(fn: Callable[..., None] | None = None, attrs: Any = None) -> Any:
    """Give `fn` back. The mark lets MindSpore compile equal Cells once, and changes no result."""
    return (lambda function: function) if fn is None else fn
