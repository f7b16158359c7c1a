"""Re-exports the metrics of `nn`."""

from msir.nn import metrics as _metrics
from msir.nn.metrics import *  # noqa: F403

__all__ = []
__all__ += _metrics.__all__
