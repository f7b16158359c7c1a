"""Training loops, callbacks, metrics and checkpoints."""

from typing import Any

from msir.common._names import submodule
from msir.train import (
    _checkpoint_tools,
    _thor,
    callback,
    dataset_helper,
    loss_scale_manager,
    metrics,
    model,
    serialization,
)
from msir.train._checkpoint_tools import *
from msir.train._thor import *
from msir.train.amp import build_train_network
from msir.train.callback import *
from msir.train.dataset_helper import *
from msir.train.loss_scale_manager import *
from msir.train.metrics import *
from msir.train.model import *
from msir.train.serialization import *
from msir.train.summary import SummaryRecord

__all__ = ["SummaryRecord", "build_train_network"]
__all__ += _checkpoint_tools.__all__
__all__ += dataset_helper.__all__
__all__ += _thor.__all__
__all__ += callback.__all__
__all__ += loss_scale_manager.__all__
__all__ += metrics.__all__
__all__ += model.__all__
__all__ += serialization.__all__


def __getattr__(name: str) -> Any:
    return submodule(__name__, name, __all__)
