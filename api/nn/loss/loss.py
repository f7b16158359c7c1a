"""Losses."""

from msir import ops
from msir.nn.cell import Cell
from msir.runtime import control
from msir.runtime.tensor import Tensor

__all__ = ["CrossEntropyLoss", "LossBase", "MSELoss"]


class LossBase(Cell):
    def __init__(self, reduction: str = "mean") -> None:
        super().__init__()
        if reduction not in ("mean", "sum", "none"):
            raise ValueError(f"reduction must be mean, sum or none, got {reduction!r}")
        self.reduction = reduction

    def get_loss(self, x: Tensor) -> Tensor:
        return x if self.reduction == "none" else x.mean() if self.reduction == "mean" else x.sum()


class MSELoss(LossBase):
    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.get_loss(ops.square(logits - labels))


class CrossEntropyLoss(LossBase):
    """Of logits with the classes along axis 1, and of labels that are classes or probabilities."""

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(reduction)
        self.weight, self.ignore_index, self.label_smoothing = weight, ignore_index, label_smoothing

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        axis = min(logits.ndim - 1, 1)
        classes, smoothing = logits.shape[axis], self.label_smoothing
        along = (classes, *[1] * (logits.ndim - axis - 1))
        weight = 1 if self.weight is None else self.weight.reshape(along)
        costs = -ops.log_softmax(logits, axis) * weight
        if labels.dtype.is_float and labels.shape == logits.shape:
            return self.get_loss(
                (costs * (labels * (1 - smoothing) + smoothing / classes)).sum(axis)
            )
        if (
            not labels.dtype.is_integer
            or labels.shape != logits.shape[:axis] + logits.shape[axis + 1 :]
        ):
            raise ValueError(
                f"labels of {labels.dtype} and shape {labels.shape} do not fit logits of shape {logits.shape}"
            )
        counted = labels != self.ignore_index
        control.check(
            ~counted | ((labels >= 0) & (labels < classes)),
            IndexError,
            f"a label is not one of the {classes} classes",
        )
        chosen = (
            labels.expand_dims(axis) == ops.arange(classes).reshape(along)
        ) & counted.expand_dims(axis)
        losses = ops.where(chosen, costs, 0).sum(axis)
        if smoothing:
            losses = losses * (1 - smoothing) + ops.where(counted, costs.mean(axis), 0) * smoothing
        return (
            losses.sum() / (chosen * weight).sum()
            if self.reduction == "mean"
            else self.get_loss(losses)
        )
