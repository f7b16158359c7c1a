"""Metrics of scores for classes, which lie along axis 1, against labels or one-hot rows."""

from typing import Any

import numpy as np

from msir.dialects.dtypes import Array
from msir.nn.metrics.metric import _Totals

__all__ = [
    "F1",
    "Accuracy",
    "Fbeta",
    "Precision",
    "Recall",
    "Top1CategoricalAccuracy",
    "Top5CategoricalAccuracy",
    "TopKCategoricalAccuracy",
]


def _is_one_hot(labels: Array) -> bool:
    return bool(np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all())


def _labels(scores: Array, labels: Array) -> Array:
    if labels.shape == scores.shape and _is_one_hot(labels):
        return np.asarray(labels.argmax(1))
    if labels.shape != scores.shape[:1] + scores.shape[2:]:
        raise ValueError(
            f"labels of shape {labels.shape} do not fit scores of shape {scores.shape}"
        )
    return labels


def _ratio(part: Any, whole: Any) -> Any:
    """Zero where there is nothing to divide."""
    return part / np.where(whole == 0, 1, whole)


def _per_class(scores: Array, labels: Array) -> tuple[Any, ...]:
    """For each class the hits, the predictions and the labels, and then the number of samples."""
    classes, labels = scores.shape[1], _labels(scores, labels).ravel().astype(np.int64)
    if labels.max(initial=0) >= classes:
        raise ValueError(f"there is a label {labels.max()}, but only {classes} classes")
    chosen = scores.argmax(1).ravel()
    counted = (labels[chosen == labels], chosen, labels)
    return *(np.bincount(items, minlength=classes) for items in counted), len(labels)


class _Typed(_Totals):
    """With "multilabel", predictions and labels are equal shapes of zeros and ones."""

    def __init__(self, eval_type: str = "classification") -> None:
        super().__init__()
        if eval_type not in ("classification", "multilabel"):
            raise TypeError(f"eval_type must be classification or multilabel, got {eval_type!r}")
        self._is_multilabel = eval_type == "multilabel"

    def _sets(self, *arrays: Array) -> list[Array]:
        """A row of flags for each sample."""
        if arrays[0].shape != arrays[1].shape or not np.isin(arrays, (0, 1)).all():
            raise ValueError("multilabel needs zeros and ones, in two arrays of one shape")
        return [np.moveaxis(array, 1, -1).reshape(-1, array.shape[1]) != 0 for array in arrays]


class Accuracy(_Typed):
    """The share of samples that are predicted rightly."""

    def _terms(self, *arrays: Array) -> tuple[Any, ...]:
        if self._is_multilabel:
            right = np.equal(*self._sets(*arrays)).all(1)
        else:
            right = arrays[0].argmax(1) == _labels(*arrays)
        return right.sum(), right.size


class Precision(_Typed):
    """For each class, the share of its predictions that are right. Multilabel: for each sample."""

    _whole = 0
    """Which input the hits are a share of."""

    def _terms(self, *arrays: Array) -> tuple[Any, ...]:
        if not self._is_multilabel:
            hits, *wholes, count = _per_class(*arrays)
            return hits, wholes[self._whole], count
        sets = self._sets(*arrays)
        # Adding lists joins them.
        return list((sets[0] & sets[1]).sum(1)), list(sets[self._whole].sum(1)), len(sets[0])

    def eval(self, average: bool = False) -> Any:
        hits, whole, _ = map(np.asarray, self._sums())
        return _ratio(hits, whole).mean() if average else _ratio(hits, whole)


class Recall(Precision):
    """For each class, the share of its samples that are found. Multilabel: for each sample."""

    _whole = 1


class Fbeta(_Totals):
    """For each class, the harmonic mean of precision and of recall, weighted by `beta` squared."""

    def __init__(self, beta: float) -> None:
        super().__init__()
        if beta <= 0:
            raise ValueError(f"beta must be positive, got {beta}")
        self.beta = beta

    def _terms(self, *arrays: Array) -> tuple[Any, ...]:
        return _per_class(*arrays)

    def eval(self, average: bool = False) -> Any:
        hits, predicted, actual, _ = self._sums()
        scores = _ratio((1 + self.beta**2) * hits, self.beta**2 * actual + predicted)
        return scores.mean() if average else scores


class F1(Fbeta):
    def __init__(self) -> None:
        super().__init__(1.0)


class TopKCategoricalAccuracy(_Totals):
    """The share of samples whose label is among the `k` best scores."""

    def __init__(self, k: int) -> None:
        super().__init__()
        if not isinstance(k, int) or k < 1:
            raise ValueError(f"k must be a positive int, got {k!r}")
        self.k = k

    def _terms(self, *arrays: Array) -> tuple[Any, ...]:
        scores, labels = arrays
        labels = _labels(scores, labels.ravel() if labels.size == len(scores) else labels)
        best = np.argsort(-scores, 1, kind="stable")[:, : self.k]
        return (best == labels[:, None]).any(1).sum(), labels.size


class Top1CategoricalAccuracy(TopKCategoricalAccuracy):
    def __init__(self) -> None:
        super().__init__(1)


class Top5CategoricalAccuracy(TopKCategoricalAccuracy):
    def __init__(self) -> None:
        super().__init__(5)
