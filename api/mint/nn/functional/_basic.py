"""Linear maps, look-ups, normalisations and dropout."""

from typing import Any

from msir import ops
from msir.dialects import dtypes as t
from msir.dialects.dtypes import I64
from msir.mint._shape import flatten
from msir.mint.nn.functional._activation import _result
from msir.ops import dense as linear
from msir.ops import embedding, group_norm, layer_norm
from msir.runtime.tensor import Axis, Tensor

__all__ = [
    "batch_norm", "dropout", "dropout2d", "embedding", "flatten", "group_norm", "layer_norm",
    "linear", "normalize", "one_hot",
]  # fmt: skip


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """With -1 classes, their number comes from the data."""
    return ops.one_hot(tensor, tensor.max().astype(I64) + 1 if num_classes == -1 else num_classes)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return _result(input, ops.dropout(input, p, training), inplace)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Drops whole channels, which are along axis 1 even if the rank is 3."""
    drop = ops.dropout1d if input.ndim == 3 else ops.dropout2d
    return _result(input, drop(input, p, training), inplace)


def normalize(input: Tensor, p: float = 2.0, dim: Axis = 1, eps: Any = 1e-12) -> Tensor:
    return input / ops.clamp(ops.vector_norm(input, p, dim, True), eps)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if running_mean is None or running_var is None:
        if not training or running_mean is not running_var:
            raise ValueError("batch_norm needs both running statistics or, in training, neither")
        running_mean, running_var = (ops.zeros(input.shape[1:2], t.F32) for _ in range(2))
    return ops.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)
