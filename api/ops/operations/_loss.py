"""Losses."""

from msir.ops import function as ops
from msir.ops.operations._plain import plain
from msir.ops.primitive import Primitive
from msir.runtime.tensor import Tensor

__all__ = [
    "BCEWithLogitsLoss", "BinaryCrossEntropy", "KLDivLoss", "L2Loss", "NLLLoss",
    "SigmoidCrossEntropyWithLogits", "SmoothL1Loss", "SoftMarginLoss",
    "SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits",
]  # fmt: skip


def _l2_loss(input_x: Tensor) -> Tensor:
    return ops.square(input_x).sum() / 2


def _sigmoid_cross_entropy(logits: Tensor, label: Tensor) -> Tensor:
    return ops.binary_cross_entropy_with_logits(logits, label, reduction="none")


def _softmax_cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The loss of each sample, and its gradient by the logits."""
    return ops.cross_entropy(logits, labels, reduction="none"), ops.softmax(logits) - labels


L2Loss = plain("L2Loss", _l2_loss)
SigmoidCrossEntropyWithLogits = plain("SigmoidCrossEntropyWithLogits", _sigmoid_cross_entropy)
SoftmaxCrossEntropyWithLogits = plain("SoftmaxCrossEntropyWithLogits", _softmax_cross_entropy)


class SparseSoftmaxCrossEntropyWithLogits(Primitive):
    """The mean loss, or with `is_grad` its gradient by the logits."""

    def __init__(self, is_grad: bool = False) -> None:
        self.is_grad = is_grad

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.is_grad:
            return (ops.softmax(logits) - ops.one_hot(labels, logits.shape[1])) / logits.shape[0]
        return ops.cross_entropy(logits, labels)


class SmoothL1Loss(Primitive):
    def __init__(self, beta: float = 1.0, reduction: str = "none") -> None:
        self.beta, self.reduction = beta, reduction

    def __call__(self, prediction: Tensor, target: Tensor) -> Tensor:
        return ops.smooth_l1_loss(prediction, target, self.beta, self.reduction)


class BinaryCrossEntropy(Primitive):
    def __init__(self, reduction: str = "mean") -> None:
        self.reduction = reduction

    def __call__(self, input: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        return ops.binary_cross_entropy(input, target, weight, self.reduction)


class BCEWithLogitsLoss(Primitive):
    def __init__(self, reduction: str = "mean") -> None:
        self.reduction = reduction

    def __call__(
        self,
        input: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        posWeight: Tensor | None = None,
    ) -> Tensor:
        return ops.binary_cross_entropy_with_logits(
            input, target, weight, posWeight, self.reduction
        )


class KLDivLoss(Primitive):
    def __init__(self, reduction: str = "mean") -> None:
        self.reduction = reduction

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.kl_div(logits, labels, self.reduction)


class SoftMarginLoss(Primitive):
    def __init__(self, reduction: str = "mean") -> None:
        self.reduction = reduction

    def __call__(self, input: Tensor, target: Tensor) -> Tensor:
        return ops.soft_margin_loss(input, target, self.reduction)


class NLLLoss(Primitive):
    """The loss, and the total weight of the labels."""

    def __init__(self, reduction: str = "mean", ignore_index: int = -100) -> None:
        self.reduction, self.ignore_index = reduction, ignore_index

    def __call__(self, logits: Tensor, labels: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        loss = ops.nll_loss(logits, labels, weight, self.ignore_index, self.reduction)
        return loss, ops.nll_loss(-ops.ones_like(logits), labels, weight, self.ignore_index, "sum")
