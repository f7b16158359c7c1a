"""Losses over classes that have no function in `ops`."""

from typing import Any

from msir import ops
from msir.nn import _checks
from msir.nn.loss.loss import LossBase
from msir.runtime.functions.creation import iota
from msir.runtime.functions.windows import per_channel
from msir.runtime.tensor import Tensor, control
from msir.runtime.tensor.graph import call

__all__ = ["FocalLoss", "MultiMarginLoss"]


def _one_hot(labels: Tensor, scores: Tensor) -> Tensor:
    """Whether each score is that of the label. The classes lie along axis 1."""
    classes = scores.shape[1]
    is_class = ((labels >= 0) & (labels < classes)).all()
    control.check(is_class, IndexError, "a label is not one of the {0} classes", Tensor(classes))
    return labels == per_channel(iota(classes), scores)


class FocalLoss(LossBase):
    """Cross entropy, scaled by `(1 - p) ** gamma`, and averaged over the positions of a sample.

    Along axis 1, `labels` hold either the class or a weight for each class.
    """

    def __init__(
        self, weight: Tensor | None = None, gamma: float = 2.0, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction)
        _checks.not_negative(gamma=gamma)
        self.weight, self.gamma = weight, gamma

    def construct(self, logits: Tensor, labels: Tensor) -> Any:
        _checks.rank(self, logits, 2, 3, 4)
        batch, classes, *space = logits.shape
        if labels.shape not in (logits.shape, (batch, 1, *space)):
            raise ValueError(
                f"FocalLoss needs labels of shape {logits.shape}, or with an extent of 1 for the "
                f"{classes} classes, got {labels.shape}"
            )
        logs = ops.log_softmax(logits, 1)
        losses = -((1 - ops.exp(logs)) ** self.gamma) * logs
        if self.weight is not None:
            losses = losses * per_channel(self.weight, logits)
        is_class = labels.shape[1] == 1
        losses = ops.where(_one_hot(labels, logits), losses, 0) if is_class else losses * labels
        losses = losses.mean(tuple(range(2, logits.ndim))) if space else losses
        return call(self.get_loss, losses.sum(1) if is_class else losses)


class MultiMarginLoss(LossBase):
    """The mean hinge between the target's score and each other. A call's `weight` replaces the Cell's."""

    def __init__(
        self, p: int = 1, margin: float = 1.0, reduction: str = "mean", weight: Tensor | None = None
    ) -> None:
        super().__init__(reduction)
        if p not in (1, 2):
            raise ValueError(f"p must be 1 or 2, got {p!r}")
        self.p, self.margin, self.weight = p, margin, weight

    def construct(self, x: Tensor, target: Tensor, weight: Tensor | None = None) -> Any:
        if x.ndim != 2 or target.shape != x.shape[:1]:
            raise ValueError(
                f"MultiMarginLoss needs a matrix and a class for each row, got {x.shape} and {target.shape}"
            )
        is_target, weight = _one_hot(target[:, None], x), self.weight if weight is None else weight
        hinges = ops.relu(self.margin - ops.where(is_target, x, 0).sum(1, keepdims=True) + x)
        losses = ops.where(is_target, 0, hinges**self.p).mean(1)
        return call(self.get_loss, losses if weight is None else losses * weight[target])
