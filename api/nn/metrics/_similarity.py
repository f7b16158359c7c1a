"""How alike masks, vectors and texts are."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from msir.dialects.dtypes import Array
from msir.nn import _checks
from msir.nn.metrics.metric import Metric, _Totals, rearrange_inputs

__all__ = ["BleuScore", "CosineSimilarity", "Dice", "Perplexity"]


class Dice(_Totals):
    """As in MindSpore, the sum of each batch's coefficient, divided by the number of samples."""

    def __init__(self, smooth: float = 1e-5) -> None:
        super().__init__()
        _checks.positive(smooth=smooth)
        self.smooth = smooth

    def _terms(self, *arrays: Array) -> tuple[Any, ...]:
        if arrays[0].shape != arrays[1].shape:
            raise ValueError(
                f"Dice needs equal shapes, got {arrays[0].shape} and {arrays[1].shape}"
            )
        a, b = (array.astype(float).ravel() for array in arrays)
        return 2 * (a @ b) / (a @ a + b @ b + self.smooth), len(arrays[1])


class Perplexity(_Totals):
    """From probabilities on the last axis, and labels."""

    def __init__(self, ignore_label: int | None = None) -> None:
        super().__init__()
        self.ignore_label = ignore_label

    def _terms(self, *arrays: Array) -> tuple[Any, ...]:
        rows, labels = arrays[0].reshape(-1, arrays[0].shape[-1]), arrays[1].ravel().astype(int)
        if len(rows) != len(labels):
            raise ValueError(f"there are {len(rows)} predictions for {len(labels)} labels")
        kept = np.flatnonzero(labels != self.ignore_label)
        return -np.log(np.maximum(rows[kept, labels[kept]], 1e-10)).sum(dtype=float), len(kept)

    def eval(self) -> Any:
        return math.exp(super().eval())


class CosineSimilarity(Metric):
    """Between each pair of rows of the latest batch."""

    def __init__(
        self, similarity: str = "cosine", reduction: str = "none", zero_diagonal: bool = True
    ) -> None:
        _checks.one_of(("cosine", "dot"), similarity=similarity)
        _checks.one_of(("none", "sum", "mean"), reduction=reduction)
        self.similarity, self.reduction, self.zero_diagonal = similarity, reduction, zero_diagonal
        self.clear()

    def clear(self) -> None:
        self._rows: Array | None = None

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        (self._rows,) = map(self._convert_data, inputs)

    def eval(self) -> Any:
        if (rows := self._rows) is None:
            raise RuntimeError("CosineSimilarity has seen no samples; call update first")
        if self.similarity == "cosine":
            rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        products = rows @ rows.T
        if self.zero_diagonal:
            np.fill_diagonal(products, 0)
        return products if self.reduction == "none" else getattr(products, self.reduction)(-1)


class BleuScore(_Totals):
    """From candidates, each a list of words, and a list of references for each."""

    def __init__(self, n_gram: int = 4, smooth: bool = False) -> None:
        super().__init__()
        if n_gram not in range(1, 5):
            raise ValueError(f"n_gram must be from 1 to 4, got {n_gram}")
        self.n_gram, self.smooth = n_gram, smooth

    def _convert_data(self, data: Any) -> Any:
        return list(data)

    def _terms(self, *arrays: Any) -> tuple[Any, ...]:
        matched, total, reference_length = np.zeros(self.n_gram), np.zeros(self.n_gram), 0
        for words, references in zip(*arrays, strict=True):
            reference_length += min(map(len, references), key=lambda n: abs(n - len(words)))
            for at in range(self.n_gram):
                own, *others = (_ngrams(text, at + 1) for text in (words, *references))
                matched[at] += (own & reduce(or_, others)).total()
                total[at] += own.total()
        return matched, total, reference_length, len(arrays[0])

    def eval(self) -> Any:
        matched, total, reference_length, _ = self._sums()
        if not matched.all():
            return 0.0
        precisions = (matched + self.smooth) / (total + self.smooth)
        return math.exp(np.log(precisions).mean() + min(1 - reference_length / total[0], 0))


def _ngrams(words: Sequence[Any], n: int) -> Counter[tuple[Any, ...]]:
    return Counter(zip(*(words[at:] for at in range(n))))
