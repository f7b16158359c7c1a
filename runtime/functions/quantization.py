"""Arithmetic on the integers of quantised models."""

import numpy as np

from msir.dialects import dtypes as t
from msir.runtime.tensor import Tensor, wrap


def unpacked_nibbles(pairs: Tensor) -> Tensor:
    """The low and the high half of each byte, as Int32 on a new last axis. Int8 holds signed ones."""
    wide = pairs.expand_dims(-1).astype(t.I32)
    if pairs.dtype is t.I8:
        return (wide << wrap(np.array([28, 0], np.int32))) >> wrap(np.array([28, 4], np.int32))
    return (wide >> wrap(np.array([0, 4], np.int32))) & 15
