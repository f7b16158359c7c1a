"""Making the Primitives that have no attributes."""

from collections.abc import Callable
from typing import Any

from msir.ops._renamed import renamed
from msir.ops.primitive import Primitive


class Plain(Primitive):
    __call__: Callable[..., Any]

    def __init__(self) -> None:
        """Without this, stray arguments would pass unnoticed."""


def plain(name: str, function: Callable[..., Any], inputs: str | None = None) -> type[Plain]:
    """`inputs` are the names of the Primitive's, where they are not those of the function."""
    members = {
        "__call__": staticmethod(function if inputs is None else renamed(function, inputs)),
        "__doc__": function.__doc__,
        "__module__": "msir.ops.operations",
    }
    return type(name, (Plain,), members)


def stream(seed: int, seed2: int) -> int | None:
    """The one seed of a function, for the two of a Primitive. Two zeros mean the global stream."""
    high, low = seed % 2**32, seed2 % 2**32
    return (high << 32 | low) or None
