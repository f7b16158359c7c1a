"""NumPy's dtypes by name, bfloat16 among them."""

from importlib import import_module
from typing import Any

import numpy as np


def numpy_dtype(like: Any) -> np.dtype[Any]:
    """`np.dtype(like)`, which also knows the name "bfloat16"."""
    if isinstance(like, str) and like == "bfloat16":
        # Importing this takes about a second, which a program without bfloat16 need not pay.
        import_module("ml_dtypes")
    dtype: np.dtype[Any] = np.dtype(like)
    return dtype
