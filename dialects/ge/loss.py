"""Losses of classification."""

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import AnyFloat, check_choice, check_shape
from msir.dialects.ge.prototype import Attr, Input, OptionalInput, Output
from msir.dialects.ge.shapes import broadcast

__all__ = ["NLLLoss", "SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"]


def _per_sample(features: Spec) -> Spec:
    if features.ndim != 2:
        raise ValueError(f"needs 'features' of samples by classes, got shape {features.shape}")
    return features.reshaped(features.shape[:1])


class SoftmaxCrossEntropyWithLogits(AnyFloat):
    """`-sum(labels * log_softmax(features))` of each row, and `softmax(features) - labels`."""

    inputs = (Input("features", t.FLOATING), Input("labels", t.FLOATING))
    outputs = (Output("loss", t.FLOATING), Output("backprop", t.FLOATING))
    agree = ("features", "labels")

    @staticmethod
    def infer(features: Spec, labels: Spec) -> list[Spec]:
        both = features.reshaped(broadcast(features.shape, labels.shape))
        return [_per_sample(both), both]


class SparseSoftmaxCrossEntropyWithLogits(AnyFloat):
    """SoftmaxCrossEntropyWithLogits for one class in each row. One out of range is an IndexError."""

    inputs = (Input("features", t.FLOATING), Input("labels", t.INDEX))
    outputs = (Output("loss", t.FLOATING), Output("backprop", t.FLOATING))

    @staticmethod
    def infer(features: Spec, labels: Spec) -> list[Spec]:
        check_shape("labels", labels.shape, _per_sample(features).shape)
        return [_per_sample(features), features]


class NLLLoss(AnyFloat):
    """`-weight[target] * x[target]` of each row whose target is not `ignore_index`.

    `reduction` is "none", "sum", or "mean", which divides by `total_weight`.
    """

    T = {t.BF16, t.F32}
    inputs = (Input("x", T), Input("target", t.INDEX), OptionalInput("weight", T))
    outputs = (Output("y", T), Output("total_weight", T))
    attrs = (Attr("reduction", Kind.STRING, "mean"), Attr("ignore_index", Kind.INT, -100))
    agree = ("x", "weight")

    @staticmethod
    def infer(x: Spec, target: Spec, weight: Spec | None, reduction: str) -> list[Spec]:
        check_choice("reduction", reduction, ("none", "sum", "mean"))
        if x.ndim not in (1, 2):
            raise ValueError(f"needs 'x' of rank 1 or 2, got shape {x.shape}")
        check_shape("target", target.shape, x.shape[:-1])
        if weight is not None:
            check_shape("weight", weight.shape, x.shape[-1:])
        return [x.reshaped(target.shape if reduction == "none" else ()), x.reshaped(())]
