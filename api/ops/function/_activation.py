"""The non-linear functions of neural networks."""

from typing import Any

from msir.dialects import ge
from msir.runtime.dispatch import apply
from msir.runtime.functions.arithmetic import relu, sigmoid
from msir.runtime.functions.creation import as_shape
from msir.runtime.tensor import Tensor

__all__ = ["log_softmax", "relu", "sigmoid", "softmax"]


def softmax(input: Tensor, axis: Any = -1) -> Tensor:
    return apply(ge.SoftmaxV2, input, axes=as_shape(axis))


def log_softmax(logits: Tensor, axis: int = -1) -> Tensor:
    return apply(ge.LogSoftmaxV2, logits, axes=(axis,))
