"""Tensor, and the dispatch of operators to NumPy kernels, to a graph and to the gradient tape."""

from msir.runtime.tensor.birth import birth_of, clock
from msir.runtime.tensor.core import (
    Tensor,
    contents,
    is_constant,
    over,
    overwrite,
    replace_value,
    spec_of_tensor,
    storage_of,
    wrap,
)
from msir.runtime.tensor.methods import Axis

# Stored pickles name `wrap` in this module.
__all__ = [
    "Axis",
    "Tensor",
    "birth_of",
    "clock",
    "contents",
    "is_constant",
    "over",
    "overwrite",
    "replace_value",
    "spec_of_tensor",
    "storage_of",
    "wrap",
]
