"""Metrics, which gather batches on the host and give one figure for them all."""

from typing import Any

from msir.nn.metrics import _classification, _confusion, _regression, _similarity, metric
from msir.nn.metrics._classification import *
from msir.nn.metrics._confusion import *
from msir.nn.metrics._regression import *
from msir.nn.metrics._similarity import *
from msir.nn.metrics.metric import *

__all__ = ["get_metric_fn", "names"]
__all__ += _confusion.__all__
__all__ += _similarity.__all__
__all__ += _classification.__all__
__all__ += _regression.__all__
__all__ += metric.__all__

_BY_NAME: dict[str, type[Metric]] = {
    "acc": Accuracy,
    "accuracy": Accuracy,
    "bleu_score": BleuScore,
    "confusion_matrix": ConfusionMatrix,
    "confusion_matrix_metric": ConfusionMatrixMetric,
    "cosine_similarity": CosineSimilarity,
    "dice": Dice,
    "F1": F1,
    "loss": Loss,
    "mae": MAE,
    "mse": MSE,
    "perplexity": Perplexity,
    "precision": Precision,
    "recall": Recall,
    "roc": ROC,
    "top_1_accuracy": Top1CategoricalAccuracy,
    "top_5_accuracy": Top5CategoricalAccuracy,
    "topk": TopKCategoricalAccuracy,
}


def names() -> list[str]:
    return sorted(_BY_NAME)


def get_metric_fn(name: str, *args: Any, **kwargs: Any) -> Metric:
    if name not in _BY_NAME:
        raise KeyError(f"there is no metric '{name}'; there are {', '.join(_BY_NAME)}")
    return _BY_NAME[name](*args, **kwargs)
