"""Losses of classification."""

from functools import partial

import numpy as np
from operators.table.activations import softmax
from operators.table.case import case, x

from msir.dialects import ge


def cross_entropy(logits, labels):
    return -(labels * np.log(softmax(logits))).sum(1), softmax(logits) - labels


def likelihood(reduction, logs, target, weight=(1, 1, 1)):
    kept = [(at, int(target[at])) for at in np.ndindex(target.shape) if target[at] != -100]
    losses, total = np.zeros(target.shape), sum(weight[label] for _, label in kept)
    for at, label in kept:
        losses[at] = -weight[label] * logs[at][label]
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / total}[reduction], total


for labels in (np.int32([2, 0, 2, 1, 1]), np.int64([])):
    case(
        ge.SoftmaxCrossEntropyWithLogits,
        cross_entropy,
        x(len(labels), 3),
        x(len(labels), 3, low=0, high=1),
    )
    case(
        ge.SparseSoftmaxCrossEntropyWithLogits,
        lambda a, c: cross_entropy(a, np.eye(3)[c]),
        x(len(labels), 3),
        labels,
    )
case(ge.SoftmaxCrossEntropyWithLogits, cross_entropy, x(2, 3), x(3, low=0, high=1))
for reduction in ("none", "sum", "mean"):
    case(
        ge.NLLLoss,
        partial(likelihood, reduction),
        x(4, 3, high=0),
        np.int32([2, -100, 0, 2]),
        x(3, low=1),
        reduction=reduction,
    )
case(ge.NLLLoss, partial(likelihood, "mean"), x(3), np.array(1))
case(ge.NLLLoss, partial(likelihood, "sum"), x(0, 3), np.int32([]), reduction="sum")
