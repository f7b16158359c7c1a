"""The path under which MindSpore 1 offers the transforms that it runs in Python."""

from typing import Any

import numpy as np

from msir.dataset.transforms._columns import OneHot
from msir.dataset.transforms._composition import Compose, RandomApply, RandomChoice, RandomOrder
from msir.dialects.dtypes import Array

__all__ = ["Compose", "OneHotOp", "RandomApply", "RandomChoice", "RandomOrder"]


class OneHotOp(OneHot):
    """As `OneHot`, but the result is float64 even without smoothing."""

    def __call__(self, label: Any) -> Array:
        return super().__call__(label).astype(np.float64)
