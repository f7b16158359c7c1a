"""Losses of classification."""

from msir.dialects import ge
from msir.dialects.ge.shapes import broadcast
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import iota
from msir.runtime.functions.promotion import widened
from msir.runtime.operators.axes import total
from msir.runtime.tensor import Tensor, control
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.rules import composite


def _check_classes(classes: Tensor, count: int) -> None:
    message = "class {0} is out of range for {1} classes"
    control.check((classes >= 0) & (classes < count), IndexError, message, classes, count)


def _chosen(x: Tensor, classes: Tensor) -> Tensor:
    """Selects one element of each row by a mask, which fuses better than a gather or a scatter."""
    return total(f.where(classes.expand_dims(-1) == iota(x.shape[-1]), x, 0), [-1], keep_dims=False)


@composite(ge.SoftmaxCrossEntropyWithLogits)
def cross_entropy(features: Tensor, labels: Tensor) -> list[Tensor]:
    shape = broadcast(features.shape, labels.shape)
    logs = apply(ge.LogSoftmaxV2, widened(features).broadcast_to(shape))
    loss = -total(logs * labels, [1], keep_dims=False)
    return [loss.astype(features.dtype), (f.exp(logs) - labels).astype(features.dtype)]


@composite(ge.SparseSoftmaxCrossEntropyWithLogits)
def sparse_cross_entropy(features: Tensor, labels: Tensor) -> list[Tensor]:
    _check_classes(labels, features.shape[1])
    logs = apply(ge.LogSoftmaxV2, widened(features))
    backprop = f.exp(logs) - (labels.expand_dims(1) == iota(features.shape[1]))
    return [(-_chosen(logs, labels)).astype(features.dtype), backprop.astype(features.dtype)]


@composite(ge.NLLLoss)
def negative_log_likelihood(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: str, ignore_index: int
) -> list[Tensor]:
    counted, wide = target != ignore_index, widened(x)
    classes = f.where(counted, target, 0)
    _check_classes(classes, x.shape[-1])
    weights = counted.astype(wide.dtype)
    if weight is not None:
        weights = f.where(counted, apply(ge.GatherV2, widened(weight), classes, 0), 0)
    losses, total_weight = -f.where(counted, _chosen(wide, classes), 0) * weights, weights.sum()
    y = losses if reduction == "none" else losses.sum()
    if reduction == "mean":
        y = y / total_weight
    return [y.astype(x.dtype), total_weight.astype(x.dtype)]
