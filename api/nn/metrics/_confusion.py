"""Confusion matrices, the rates that follow from them, and the ROC curve."""

from collections.abc import Callable
from typing import Any

import numpy as np

from msir.common._names import refuse_options
from msir.dialects.dtypes import Array
from msir.nn import _checks
from msir.nn.metrics.metric import Metric, _Totals, rearrange_inputs

__all__ = ["ROC", "ConfusionMatrix", "ConfusionMatrixMetric", "auc"]


def _ratio(part: Array, whole: Array, otherwise: float) -> Array:
    ratio: Array = np.divide(part, whole, out=np.full(np.shape(part), otherwise), where=whole != 0)
    return ratio


class ConfusionMatrix(_Totals):
    """A row for each target, and a column for each prediction."""

    def __init__(
        self, num_classes: int, normalize: str = "no_norm", threshold: float = 0.5
    ) -> None:
        super().__init__()
        _checks.sizes(num_classes=num_classes)
        _checks.one_of(("no_norm", "target", "prediction", "all"), normalize=normalize)
        self.num_classes, self.normalize, self.threshold = num_classes, normalize, threshold

    def _terms(self, *arrays: Array) -> tuple[Any, ...]:
        (predicted, wanted), count = arrays, self.num_classes
        if predicted.ndim == wanted.ndim + 1:
            predicted = predicted.argmax(1)
        elif predicted.dtype.kind == "f":
            predicted = predicted >= self.threshold
        if predicted.shape != wanted.shape:
            raise ValueError(f"predictions of shape {arrays[0].shape} do not fit {wanted.shape}")
        pairs = np.stack([wanted.ravel(), predicted.ravel()]).astype(np.int64)
        if ((pairs < 0) | (pairs >= count)).any():
            raise ValueError(f"a class must be from 0 to {count - 1}")
        cells = np.bincount(pairs[0] * count + pairs[1], minlength=count * count)
        return cells.reshape(count, count).astype(float), wanted.size

    def eval(self) -> Any:
        matrix, _ = self._sums()
        if self.normalize == "no_norm":
            return matrix.copy()
        axis = {"target": 1, "prediction": 0, "all": None}[self.normalize]
        return _ratio(matrix, matrix.sum(axis, keepdims=True), 0.0)


class _Counts:
    """True and false positives and negatives, which are the last axis of `counts`."""

    def __init__(self, counts: Array) -> None:
        self.tp, self.fp, self.tn, self.fn = tp, fp, tn, fn = np.moveaxis(counts, -1, 0)
        self.tpr, self.tnr = tp / (tp + fn), tn / (tn + fp)
        self.ppv, self.npv = tp / (tp + fp), tn / (tn + fn)


def _matthews(c: _Counts) -> Any:
    margins = (c.tp + c.fp) * (c.tp + c.fn) * (c.tn + c.fp) * (c.tn + c.fn)
    return (c.tp * c.tn - c.fp * c.fn) / np.sqrt(margins)


_FORMULAS: dict[str, Callable[[_Counts], Any]] = {
    "sensitivity recall hit_rate true_positive_rate tpr": lambda c: c.tpr,
    "specificity selectivity true_negative_rate tnr": lambda c: c.tnr,
    "precision positive_predictive_value ppv": lambda c: c.ppv,
    "negative_predictive_value npv": lambda c: c.npv,
    "miss_rate false_negative_rate fnr": lambda c: 1 - c.tpr,
    "fall_out false_positive_rate fpr": lambda c: 1 - c.tnr,
    "false_discovery_rate fdr": lambda c: 1 - c.ppv,
    "false_omission_rate for": lambda c: 1 - c.npv,
    "prevalence_threshold pt": lambda c: (
        (np.sqrt(c.tpr * (1 - c.tnr)) + c.tnr - 1) / (c.tpr + c.tnr - 1)
    ),
    "threat_score critical_success_index ts csi": lambda c: c.tp / (c.tp + c.fn + c.fp),
    "accuracy acc": lambda c: (c.tp + c.tn) / (c.tp + c.fp + c.tn + c.fn),
    "balanced_accuracy ba": lambda c: (c.tpr + c.tnr) / 2,
    "f1_score f1": lambda c: 2 * c.tp / (2 * c.tp + c.fn + c.fp),
    "matthews_correlation_coefficient mcc": _matthews,
    "fowlkes_mallows_index fm": lambda c: np.sqrt(c.ppv * c.tpr),
    "informedness bookmaker_informedness bm": lambda c: c.tpr + c.tnr - 1,
    "markedness deltap mk": lambda c: c.ppv + c.npv - 1,
}
_RATES = {name: formula for names, formula in _FORMULAS.items() for name in names.split()}


class ConfusionMatrixMetric(Metric):
    """A rate over all samples and classes, from one-hot predictions and targets of shape (N, C, ...).

    With `calculation_method` it is the mean of their rates instead. As in MindSpore, the first
    class is left out if `skip_channel` is False.
    """

    def __init__(
        self,
        skip_channel: bool = True,
        metric_name: str = "sensitivity",
        calculation_method: bool = False,
        decrease: str = "mean",
    ) -> None:
        name = metric_name.replace(" ", "_").lower()
        _checks.one_of(tuple(_RATES), metric_name=name)
        refuse_options("ConfusionMatrixMetric", decrease=calculation_method and decrease != "mean")
        self.skip_channel, self.calculation_method, self._name = (
            skip_channel,
            calculation_method,
            name,
        )
        self.clear()

    def clear(self) -> None:
        self._counts: list[Array] = []

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        predicted, wanted = (self._convert_data(x) for x in inputs)
        if predicted.shape != wanted.shape or predicted.ndim < 2:
            raise ValueError(
                f"both inputs must be (N, C, ...), got {predicted.shape} and {wanted.shape}"
            )
        if not np.isin([predicted, wanted], (0, 1)).all():
            raise ValueError("ConfusionMatrixMetric takes inputs of 0 and 1 only")
        first = int(not self.skip_channel and predicted.shape[1] > 1)
        p, y = (x.reshape(*x.shape[:2], -1)[:, first:] == 1 for x in (predicted, wanted))
        self._counts.append(np.stack([p & y, p & ~y, ~p & ~y, ~p & y], -1).sum(2, dtype=float))

    def eval(self) -> Any:
        if not self._counts:
            raise RuntimeError("ConfusionMatrixMetric has seen no samples; call update first")
        counts = np.concatenate(self._counts)
        with np.errstate(divide="ignore", invalid="ignore"):
            rates = _RATES[self._name](
                _Counts(counts if self.calculation_method else counts.sum((0, 1))[None])
            )
        if not self.calculation_method:
            return rates
        is_known = np.isfinite(rates)
        by_sample = _ratio(np.where(is_known, rates, 0).sum(1), is_known.sum(1), 0.0)
        return _ratio(by_sample.sum(), is_known.any(1).sum(), 0.0)[()]


def _curve(scores: Array, is_positive: Array) -> tuple[Array, Array, Array]:
    if is_positive.all() or not is_positive.any():
        raise ValueError("a ROC curve needs both positive and negative samples")
    order = np.argsort(scores, kind="stable")[::-1]
    scores, hits = scores[order], np.cumsum(is_positive[order])
    ends = np.append(np.flatnonzero(np.diff(scores)), len(scores) - 1)
    true, false = np.append(0, hits[ends]), np.append(0, ends + 1 - hits[ends])
    return false / false[-1], true / true[-1], np.append(scores[0] + 1, scores[ends])


class ROC(Metric):
    """The false and the true positive rates and their thresholds, or lists of them by class."""

    def __init__(self, class_num: int | None = None, pos_label: int | None = None) -> None:
        self.class_num, self.pos_label = class_num, pos_label
        self.clear()

    def clear(self) -> None:
        self._batches: list[tuple[Array, Array]] = []

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        scores, wanted = (self._convert_data(x) for x in inputs)
        if scores.ndim not in (wanted.ndim, wanted.ndim + 1):
            raise ValueError(f"scores of shape {scores.shape} do not fit targets of {wanted.shape}")
        if scores.ndim > wanted.ndim and self.class_num not in (None, scores.shape[1]):
            raise ValueError(
                f"class_num is {self.class_num}, but there are {scores.shape[1]} scores"
            )
        self._batches.append((scores, wanted))

    def eval(self) -> Any:
        if not self._batches:
            raise RuntimeError("ROC has seen no samples; call update first")
        scores, wanted = map(np.concatenate, zip(*self._batches))
        if scores.ndim == wanted.ndim:
            positive = 1 if self.pos_label is None else self.pos_label
            return _curve(scores.ravel(), wanted.ravel() == positive)
        curves = (_curve(scores[:, c].ravel(), wanted.ravel() == c) for c in range(scores.shape[1]))
        return tuple(map(list, zip(*curves)))


def auc(x: Any, y: Any, reorder: bool = False) -> float:
    """The area under a curve, by the trapezoidal rule. `x` must be monotonic, unless `reorder`."""
    x, y = np.ravel(x), np.ravel(y)
    if len(x) != len(y) or len(x) < 2:
        raise ValueError(f"auc needs two or more points, got {len(x)} x and {len(y)} y")
    if reorder:
        order = np.lexsort((y, x))
        x, y = x[order], y[order]
    steps = np.diff(x)
    if (steps < 0).any() and (steps > 0).any():
        raise ValueError("x must be monotonic, or reorder True")
    return float(np.trapezoid(y, x)) * (-1 if (steps < 0).any() else 1)
