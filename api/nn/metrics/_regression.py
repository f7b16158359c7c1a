"""Mean losses and errors."""

from typing import Any

import numpy as np

from msir.dialects.dtypes import Array
from msir.nn.metrics.metric import _Totals

__all__ = ["MAE", "MSE", "Loss"]


class Loss(_Totals):
    """The mean over batches of each batch's mean loss."""

    _arity = 1

    def _terms(self, *arrays: Array) -> tuple[Any, ...]:
        if arrays[0].ndim > 1:
            raise ValueError(f"a loss has at most one axis, got shape {arrays[0].shape}")
        return float(arrays[0].mean()), 1


class MAE(_Totals):
    """Each sample's summed absolute error, averaged over samples."""

    def _terms(self, *arrays: Array) -> tuple[Any, ...]:
        predicted, wanted = arrays
        return np.abs(wanted.reshape(predicted.shape) - predicted).sum(dtype=float), len(wanted)


class MSE(_Totals):
    """Each sample's summed squared error, averaged over samples."""

    def _terms(self, *arrays: Array) -> tuple[Any, ...]:
        predicted, wanted = arrays
        return np.square(wanted.reshape(predicted.shape) - predicted).sum(dtype=float), len(wanted)
