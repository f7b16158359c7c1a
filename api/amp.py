"""Mixed precision and loss scaling."""

from msir.train.amp import all_finite, auto_mixed_precision, build_train_network
from msir.train.loss_scale_manager import (
    DynamicLossScaleManager,
    FixedLossScaleManager,
    LossScaleManager,
)

__all__ = [
    "DynamicLossScaleManager",
    "FixedLossScaleManager",
    "LossScaleManager",
    "all_finite",
    "auto_mixed_precision",
    "build_train_network",
]
