"""Rearranging elements."""

from msir.runtime.functions.shape import (
    broadcast_to,
    concat,
    expand_dims,
    flatten,
    reshape,
    squeeze,
    stack,
    transpose,
)

__all__ = [
    "broadcast_to",
    "concat",
    "expand_dims",
    "flatten",
    "reshape",
    "squeeze",
    "stack",
    "transpose",
]
