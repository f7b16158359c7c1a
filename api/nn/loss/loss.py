"""Losses as Cells."""

from collections.abc import Callable
from math import pi
from typing import Any

from msir import ops
from msir.dialects.dtypes import F32
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.runtime.tensor import Tensor, control
from msir.runtime.tensor.graph import call

__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "CTCLoss", "CosineEmbeddingLoss", "CrossEntropyLoss",
    "DiceLoss", "GaussianNLLLoss", "HingeEmbeddingLoss", "HuberLoss", "KLDivLoss", "L1Loss",
    "LossBase", "MAELoss", "MSELoss", "MarginRankingLoss", "MultiLabelSoftMarginLoss", "NLLLoss",
    "PoissonNLLLoss", "RMSELoss", "SmoothL1Loss", "SoftMarginLoss", 
    "SoftmaxCrossEntropyWithLogits", "TripletMarginLoss", "TripletMarginWithDistanceLoss",
]  # fmt: skip


class LossBase(Cell):
    """A subclass computes a loss for each element, and may reduce them with `get_loss`."""

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__()
        _checks.one_of(("mean", "sum", "none"), reduction=reduction)
        self.reduction = reduction
        # Subclasses written for MindSpore use these attributes without defining them.
        self.average, self.reduce = reduction != "sum", reduction != "none"
        self.reduce_mean, self.reduce_sum, self.mul = ops.ReduceMean(), ops.ReduceSum(), ops.Mul()

    def get_axis(self, x: Tensor) -> tuple[int, ...]:
        return tuple(range(x.ndim))

    def get_loss(self, x: Tensor, weights: Any = 1.0) -> Tensor:
        losses = x.astype(F32) if x.dtype.numpy.itemsize < 4 or not x.dtype.is_float else x
        if not (isinstance(weights, float) and weights == 1):
            losses = losses * weights
        if self.reduce:
            axes = call(self.get_axis, x)
            losses = losses.mean(axes) if self.average else losses.sum(axes)
        return losses.astype(x.dtype) if x.dtype.is_float else losses


_Loss = LossBase
"""Its name in MindSpore 1."""


class MSELoss(LossBase):
    def construct(self, logits: Tensor, labels: Tensor) -> Any:
        return call(self.get_loss, ops.square(logits - labels))


class RMSELoss(LossBase):
    def __init__(self) -> None:
        super().__init__()

    def construct(self, logits: Tensor, label: Tensor) -> Tensor:
        return ops.sqrt(ops.mse_loss(logits, label))


class L1Loss(LossBase):
    def construct(self, logits: Tensor, labels: Tensor) -> Any:
        return call(self.get_loss, abs(logits - labels))


class MAELoss(LossBase):
    def construct(self, logits: Tensor, label: Tensor) -> Any:
        return call(self.get_loss, abs(logits - label))


class SmoothL1Loss(LossBase):
    def __init__(self, beta: float = 1.0, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.beta = beta

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.smooth_l1_loss(logits, labels, self.beta, self.reduction)


class HuberLoss(LossBase):
    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction)
        self.delta = delta

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.huber_loss(logits, labels, self.reduction, self.delta)


class SoftmaxCrossEntropyWithLogits(LossBase):
    """Of logits (batch, classes), and of labels that are classes if `sparse`, or else probabilities."""

    def __init__(self, sparse: bool = False, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.sparse = sparse

    def construct(self, logits: Tensor, labels: Tensor) -> Any:
        _checks.rank(self, logits, 2)
        expected = logits.shape[:1] if self.sparse else logits.shape
        if labels.shape != expected:
            raise ValueError(
                f"with sparse={self.sparse}, labels must have shape {expected}, got {labels.shape}"
            )
        scores = ops.log_softmax(logits, 1)
        if self.sparse and self.reduction == "mean":
            # MindSpore checks the labels for this reduction alone.
            known = (labels >= 0) & (labels < logits.shape[1])
            control.check(
                known, IndexError, "a label is not one of the {0} classes", logits.shape[1]
            )
        if self.sparse:
            picked = ops.where(ops.one_hot(labels, logits.shape[1]) != 0, scores, 0)
        else:
            picked = scores * labels
        return call(self.get_loss, -picked.sum(1))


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
        _checks.fractions(label_smoothing=label_smoothing)
        self.weight, self.ignore_index, self.label_smoothing = weight, ignore_index, label_smoothing

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.cross_entropy(
            logits, labels, self.weight, self.ignore_index, self.reduction, self.label_smoothing
        )


class NLLLoss(LossBase):
    def __init__(
        self, weight: Tensor | None = None, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction)
        self.weight, self.ignore_index = weight, ignore_index

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.nll_loss(logits, labels, self.weight, self.ignore_index, self.reduction)


class _Weighted(LossBase):
    def __init__(self, weight: Tensor | None = None, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight = weight


class BCELoss(_Weighted):
    """`logits` are probabilities, despite their name."""

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.binary_cross_entropy(logits, labels, self.weight, self.reduction)


class MultiLabelSoftMarginLoss(_Weighted):
    def construct(self, x: Tensor, target: Tensor) -> Tensor:
        return ops.multilabel_soft_margin_loss(x, target, self.weight, self.reduction)


class BCEWithLogitsLoss(LossBase):
    def __init__(
        self,
        reduction: str = "mean",
        weight: Tensor | None = None,
        pos_weight: Tensor | None = None,
    ) -> None:
        super().__init__(reduction)
        self.weight, self.pos_weight = weight, pos_weight

    def construct(self, input: Tensor, target: Tensor) -> Tensor:
        return ops.binary_cross_entropy_with_logits(
            input, target, self.weight, self.pos_weight, self.reduction
        )


class KLDivLoss(LossBase):
    def __init__(self, reduction: str = "mean") -> None:
        super().__init__("sum" if reduction == "batchmean" else reduction)
        self.reduction = reduction

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.kl_div(logits, labels, self.reduction)


class DiceLoss(LossBase):
    def __init__(self, smooth: float = 1e-5) -> None:
        super().__init__()
        _checks.positive(smooth=smooth)
        self.smooth = smooth

    def construct(self, logits: Tensor, label: Tensor) -> Tensor:
        if logits.shape != label.shape:
            raise ValueError(f"DiceLoss needs equal shapes, got {logits.shape} and {label.shape}")
        overlap, total = (logits * label).sum(), (logits * logits + label * label).sum()
        return 1 - 2 * overlap / (total + self.smooth)


class SoftMarginLoss(LossBase):
    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.soft_margin_loss(logits, labels, self.reduction)


class _Margin(LossBase):
    def __init__(self, margin: float = 0.0, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.margin = margin


class MarginRankingLoss(_Margin):
    def construct(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return ops.margin_ranking_loss(input1, input2, target, self.margin, self.reduction)


class CosineEmbeddingLoss(_Margin):
    def construct(self, logits_x1: Tensor, logits_x2: Tensor, labels: Tensor) -> Tensor:
        return ops.cosine_embedding_loss(logits_x1, logits_x2, labels, self.margin, self.reduction)


class HingeEmbeddingLoss(_Margin):
    def __init__(self, margin: float = 1.0, reduction: str = "mean") -> None:
        super().__init__(margin, reduction)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.hinge_embedding_loss(logits, labels, self.margin, self.reduction)


class CTCLoss(LossBase):
    """`log_probs` are (time, batch, classes), or (time, classes) for one sequence."""

    def __init__(
        self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False
    ) -> None:
        super().__init__(reduction)
        self.blank, self.zero_infinity = blank, zero_infinity

    def construct(
        self, log_probs: Tensor, targets: Tensor, input_lengths: Any, target_lengths: Any
    ) -> Tensor:
        is_single = log_probs.ndim == 2
        if is_single:
            log_probs, targets = log_probs[:, None], targets.reshape(1, targets.size)
        options = (self.blank, self.reduction, self.zero_infinity)
        loss, _ = ops.ctc_loss(log_probs, targets, input_lengths, target_lengths, *options)
        return loss.reshape(()) if is_single else loss


class GaussianNLLLoss(LossBase):
    def __init__(self, *, full: bool = False, eps: float = 1e-6, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.full, self.eps = full, eps

    def construct(self, logits: Tensor, labels: Tensor, var: Tensor) -> Tensor:
        return ops.gaussian_nll_loss(logits, labels, var, self.full, self.eps, self.reduction)


class TripletMarginLoss(LossBase):
    """A `margin` in the call replaces that of the Cell."""

    def __init__(
        self,
        p: int = 2,
        swap: bool = False,
        eps: float = 1e-6,
        reduction: str = "mean",
        margin: Any = 1.0,
    ) -> None:
        super().__init__(reduction)
        self.p, self.swap, self.eps, self.margin = p, swap, eps, margin

    def construct(
        self, x: Tensor, positive: Tensor, negative: Tensor, margin: Any = None
    ) -> Tensor:
        margin = self.margin if margin is None else margin
        options = (self.p, self.eps, self.swap, self.reduction)
        return ops.triplet_margin_loss(x, positive, negative, margin, *options)


class TripletMarginWithDistanceLoss(LossBase):
    """The default distance is the Euclidean one, along axis 1."""

    def __init__(
        self,
        distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
        swap: bool = False,
        reduction: str = "mean",
        margin: Any = 1.0,
    ) -> None:
        super().__init__(reduction)
        self.distance_function, self.swap, self.margin = distance_function, swap, margin

    def _distance(self, a: Tensor, b: Tensor) -> Any:
        if self.distance_function is None:
            return ops.vector_norm(a - b, 2, 1)
        return call(self.distance_function, a, b)

    def construct(self, x: Tensor, positive: Tensor, negative: Tensor) -> Any:
        far = self._distance(x, negative)
        far = ops.minimum(far, self._distance(positive, negative)) if self.swap else far
        return call(self.get_loss, ops.relu(self._distance(x, positive) - far + self.margin))


class PoissonNLLLoss(LossBase):
    """With `full`, it adds Stirling's approximation of `log(target!)` for targets above 1."""

    def __init__(
        self, log_input: bool = True, full: bool = False, eps: float = 1e-8, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction)
        self.log_input, self.full, self.eps = log_input, full, eps

    def construct(self, input: Tensor, target: Tensor) -> Any:
        rate, log = (
            (ops.exp(input), input) if self.log_input else (input, ops.log(input + self.eps))
        )
        losses = rate - target * log
        if self.full:
            n = ops.maximum(target, 1)
            stirling = n * ops.log(n) - n + ops.log(2 * pi * n) / 2
            losses = losses + ops.where(target > 1, stirling, 0)
        return call(self.get_loss, losses)
