"""Losses."""

from math import log, pi
from typing import Any

from msir.dialects import ge
from msir.dialects.dtypes import F64, I32
from msir.dialects.symbolic import estimate
from msir.ops.function._activation import log_softmax, logsigmoid
from msir.ops.function._elementwise import clamp
from msir.ops.function._linalg import cosine_similarity, vector_norm
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import iota
from msir.runtime.functions.promotion import as_tensor, to_float, widened
from msir.runtime.functions.windows import per_channel
from msir.runtime.tensor import Tensor, control
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.fusion import fused

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cosine_embedding_loss",
    "cross_entropy", "gaussian_nll_loss", "hinge_embedding_loss", "huber_loss", "kl_div", "l1_loss",
    "margin_ranking_loss", "mse_loss", "multilabel_soft_margin_loss", "nll_loss", "smooth_l1_loss",
    "soft_margin_loss", "triplet_margin_loss",
]  # fmt: skip

_MANY_CLASSES = 256


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction must be 'none', 'mean' or 'sum', got {reduction!r}")
    if reduction == "none":
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()


@fused
def mse_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    return _reduced(f.square(to_float(input - target)), reduction)


@fused
def l1_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    return _reduced(abs(input - target), reduction)


@fused
def smooth_l1_loss(
    input: Tensor, target: Tensor, beta: float = 1.0, reduction: str = "none"
) -> Tensor:
    if beta < 0:
        raise ValueError(f"beta cannot be negative, got {beta}")
    error = input - target
    if beta == 0:
        return _reduced(abs(error), reduction)
    losses = f.where(abs(error) < beta, error * error / (2 * beta), abs(error) - beta / 2)
    return _reduced(losses, reduction)


def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    if delta <= 0:
        raise ValueError(f"delta must be positive, got {delta}")
    return smooth_l1_loss(input, target, delta, reduction) * delta


@fused
def binary_cross_entropy(
    logits: Tensor, labels: Tensor, weight: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    """`logits` are probabilities, despite their name."""
    p = widened(logits)
    losses = -(labels * f.log(p + 1e-12) + (1 - labels) * f.log(1 - p + 1e-12))
    return _reduced(losses if weight is None else losses * weight, reduction).astype(logits.dtype)


@fused
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    pos_weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    positive = target if pos_weight is None else target * pos_weight
    losses = -(positive * logsigmoid(input) + (1 - target) * logsigmoid(-input))
    return _reduced(losses if weight is None else losses * weight, reduction)


def _counted(scores: Tensor, target: Tensor, ignore_index: int) -> Tensor:
    """Which targets are not ignored. Those must be classes."""
    if not target.dtype.is_integer:
        raise TypeError(f"class numbers must be integers, got {target.dtype}")
    if target.shape != scores.shape[:1] + scores.shape[2:]:
        raise ValueError(
            f"a target of shape {target.shape} does not fit scores of shape {scores.shape}"
        )
    classes, counted = scores.shape[1], target != ignore_index
    known = (target >= 0) & (target < classes)
    control.check(known | ~counted, IndexError, "a target is out of range for {0} classes", classes)
    return counted


@fused
def nll_loss(
    inputs: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`inputs` are log-probabilities, with the classes along axis 1."""
    if inputs.ndim == 1:
        losses = nll_loss(
            inputs[None], target.reshape(1), weight, ignore_index, reduction, label_smoothing
        )
        return losses.reshape(target.shape) if reduction == "none" else losses
    classes, counted = inputs.shape[1], _counted(inputs, target, ignore_index)
    if inputs.ndim == 2 and not label_smoothing and estimate(classes) >= _MANY_CLASSES:
        return _nll_by_lookup(inputs, target, counted, weight, reduction)
    # Labels are compared as int32, so that they vectorise at the same width as the scores.
    wanted = f.where(counted, target.astype(I32), -1).expand_dims(1)
    chosen = wanted == per_channel(iota(classes).astype(I32), inputs)
    weights = 1 if weight is None else per_channel(weight, inputs)
    scores = widened(inputs) * weights
    losses = 0 - f.where(chosen, scores, 0).sum(1)
    if label_smoothing:
        spread = f.where(counted, -scores.mean(1), 0)
        losses = (1 - label_smoothing) * losses + label_smoothing * spread
    if reduction == "mean":
        total = counted.sum() if weight is None else f.where(chosen, weights, 0).sum()
        return (losses.sum() / total).astype(inputs.dtype)
    return _reduced(losses, reduction).astype(inputs.dtype)


def _nll_by_lookup(
    inputs: Tensor, target: Tensor, counted: Tensor, weight: Tensor | None, reduction: str
) -> Tensor:
    labels = f.where(counted, target, 0)
    weights = 1 if weight is None else per_channel(weight, inputs)[labels]
    losses = 0 - f.where(counted, widened(inputs[iota(inputs.shape[0]), labels]) * weights, 0)
    if reduction == "mean":
        return (losses.sum() / f.where(counted, weights, 0).sum()).astype(inputs.dtype)
    return _reduced(losses, reduction).astype(inputs.dtype)


def _looked_up(logits: Tensor, target: Tensor, ignore_index: int, reduction: str) -> Tensor:
    """The cross entropy from the one logit of each row that counts, with no mask over the others."""
    counted, wide = _counted(logits, target, ignore_index), widened(logits)
    picked = wide[iota(wide.shape[0]), f.where(counted, target, 0)]
    peak = apply(ge.StopGradient, wide).max(1)
    scores = picked - peak - f.log(f.exp(wide - peak.expand_dims(1)).sum(1))
    only_class = f.where(counted, 0, -1)
    return nll_loss(scores.expand_dims(1), only_class, None, -1, reduction).astype(logits.dtype)


@fused
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`target` holds class numbers, or probabilities in the shape of `input`."""
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, got {label_smoothing}")
    is_plain = weight is None and not label_smoothing and input.dtype.is_float
    if (
        is_plain
        and (input.ndim, target.ndim) == (2, 1)
        and estimate(input.shape[1]) >= _MANY_CLASSES
    ):
        return _looked_up(input, target, ignore_index, reduction)
    axis = min(input.ndim - 1, 1)
    scores = log_softmax(input, axis)
    if not target.dtype.is_float or target.shape != input.shape:
        return nll_loss(scores, target, weight, ignore_index, reduction, label_smoothing)
    if label_smoothing:
        share = label_smoothing / as_tensor(input.shape[axis], F64)
        target = target * (1 - label_smoothing) + share.astype(target.dtype)
    if weight is not None:
        scores = scores * (per_channel(weight, input) if axis else weight)
    return _reduced(-(scores * target).sum(axis), reduction)


def kl_div(logits: Tensor, labels: Tensor, reduction: str = "mean") -> Tensor:
    """`logits` are log-probabilities. 'batchmean' divides the sum by the first extent."""
    present = labels > 0
    losses = f.where(present, labels * (f.log(f.where(present, labels, 1)) - logits), 0)
    if reduction == "batchmean":
        return losses.sum() / (logits.shape[0] if logits.ndim else 1)
    return _reduced(losses, reduction)


def soft_margin_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    return _reduced(apply(ge.Softplus, -input * target), reduction)


def multilabel_soft_margin_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    losses = binary_cross_entropy_with_logits(input, target, weight, reduction="none")
    return _reduced(losses.mean(-1), reduction)


def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: Any = 0.0, reduction: str = "mean"
) -> Tensor:
    return _reduced(clamp(margin - target * (input1 - input2), 0), reduction)


def hinge_embedding_loss(
    inputs: Tensor, targets: Tensor, margin: Any = 1.0, reduction: str = "mean"
) -> Tensor:
    losses = f.where(targets == 1, inputs, 0) + f.where(targets == -1, f.relu(margin - inputs), 0)
    return _reduced(losses, reduction)


def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: Any = 0.0, reduction: str = "mean"
) -> Tensor:
    cosine = cosine_similarity(input1, input2, -1, 0)
    losses = f.where(target == 1, 1 - cosine, 0) + f.where(target == -1, f.relu(cosine - margin), 0)
    return _reduced(losses, reduction)


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: Any = 1.0,
    p: float = 2,
    eps: Any = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    def distance(a: Tensor, b: Tensor) -> Tensor:
        return vector_norm(a - b + eps, p, 1)

    far = distance(anchor, negative)
    far = f.minimum(far, distance(positive, negative)) if swap else far
    return _reduced(f.relu(distance(anchor, positive) - far + margin), reduction)


def gaussian_nll_loss(
    x: Tensor,
    target: Tensor,
    var: Tensor,
    full: bool = False,
    eps: Any = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """`var` may lack the last axis of `x`, and then holds one variance for each row."""
    variance = f.maximum(var[..., None] if x.ndim and var.shape == x.shape[:-1] else var, eps)
    losses = (f.log(variance) + f.square(x - target) / variance) / 2
    return _reduced(losses + log(2 * pi) / 2 if full else losses, reduction)
