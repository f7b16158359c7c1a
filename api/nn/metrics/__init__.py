"""Metrics, which gather batches on the host and give one figure for them all."""

from typing import Any

from msir.nn.metrics import _classification, _regression, metric
from msir.nn.metrics._classification import *
from msir.nn.metrics._regression import *
from msir.nn.metrics.metric import *

__all__ = ["get_metric_fn"]
__all__ += _classification.__all__
__all__ += _regression.__all__
__all__ += metric.__all__

_BY_NAME: dict[str, type[Metric]] = {
    "acc": Accuracy,
    "accuracy": Accuracy,
    "F1": F1,
    "loss": Loss,
    "mae": MAE,
    "mse": MSE,
    "precision": Precision,
    "recall": Recall,
    "top_1_accuracy": Top1CategoricalAccuracy,
    "top_5_accuracy": Top5CategoricalAccuracy,
    "topk": TopKCategoricalAccuracy,
}


def get_metric_fn(name: str, *args: Any, **kwargs: Any) -> Metric:
    if name not in _BY_NAME:
        raise KeyError(f"there is no metric '{name}'; there are {', '.join(_BY_NAME)}")
    return _BY_NAME[name](*args, **kwargs)
