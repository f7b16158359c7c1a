"""The losses that an exported program keeps whole. `torch.compile` decomposes its own."""

from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.lowering.importers.core.rules import chosen
from msir.lowering.importers.torch.operators.indexing import gather
from msir.lowering.importers.torch.table import operands, rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import full
from msir.runtime.functions.promotion import widened
from msir.runtime.operators.axes import along
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

_MEAN = 1


def _reduced(losses: Tensor, reduction: int, weight: Tensor | None = None) -> Tensor:
    """`weight` is what a mean divides by, if that is not the number of losses."""
    if chosen("reduction", reduction, {0: True, _MEAN: False, 2: False}):
        return losses
    count = losses.size if weight is None else weight
    return losses.sum() / count if reduction == _MEAN else losses.sum()


@rule("mse_loss")
def squared_error(x: Tensor, target: Tensor, reduction: int = _MEAN, *, result: DType) -> Tensor:
    return _reduced(f.square(f.sub(*operands(result, x, target))), reduction)


@rule("l1_loss")
def absolute_error(x: Tensor, target: Tensor, reduction: int = _MEAN, *, result: DType) -> Tensor:
    return _reduced(abs(f.sub(*operands(result, x, target))), reduction)


def _class_weights(x: Tensor, weight: Tensor | None) -> tuple[int, Tensor]:
    axis = min(x.ndim - 1, 1)
    return axis, full(x.shape[axis], 1, x.dtype) if weight is None else widened(weight)


@rule("nll_loss_nd")
def negative_log_likelihood(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
    ignore_index: int = -100,
    *,
    smoothing: float = 0,
) -> Tensor:
    x, is_ignored = widened(x), target == ignore_index
    (axis, weights), classes = _class_weights(x, weight), f.where(is_ignored, 0, target)
    picked = gather(x, axis, classes.expand_dims(min(axis, target.ndim))).reshape(target.shape)
    losses = -picked * weights[classes]
    if smoothing:
        spread = -(x * along(weights, axis, x.ndim)).mean(axis)
        losses = (1 - smoothing) * losses + smoothing * spread
    kept = f.where(is_ignored, 0, weights[classes])
    return _reduced(f.where(is_ignored, 0, losses), reduction, kept.sum())


@rule("cross_entropy_loss")
def cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
    ignore_index: int = -100,
    smoothing: float = 0,
) -> Tensor:
    axis, weights = _class_weights(widened(x), weight)
    logs = apply(ge.LogSoftmaxV2, widened(x), axes=(axis,))
    if not target.dtype.is_float:
        return negative_log_likelihood(
            logs, target, weight, reduction, ignore_index, smoothing=smoothing
        )
    shares = widened(target) * (1 - smoothing) + smoothing / x.shape[axis]
    return _reduced(-(logs * shares * along(weights, axis, x.ndim)).sum(axis), reduction)
