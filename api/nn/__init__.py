"""Cells: layers, losses and optimizers."""

from typing import NoReturn

from msir.dialects.diagnostics import unknown_name
from msir.nn import (
    _graph_cell,
    cell,
    dynamic_lr,
    grad,
    layer,
    learning_rate_schedule,
    loss,
    metrics,
    optim,
    utils,
    wrap,
)
from msir.nn import probability as probability
from msir.nn._graph_cell import *
from msir.nn.cell import *
from msir.nn.dynamic_lr import *
from msir.nn.grad import *
from msir.nn.layer import *
from msir.nn.learning_rate_schedule import *
from msir.nn.loss import *
from msir.nn.metrics import *
from msir.nn.optim import *
from msir.nn.utils import *
from msir.nn.wrap import *

__all__ = []
__all__ += _graph_cell.__all__
__all__ += cell.__all__
__all__ += dynamic_lr.__all__
__all__ += grad.__all__
__all__ += layer.__all__
__all__ += learning_rate_schedule.__all__
__all__ += loss.__all__
__all__ += metrics.__all__
__all__ += optim.__all__
__all__ += utils.__all__
__all__ += wrap.__all__


def __getattr__(name: str) -> NoReturn:
    raise unknown_name(__name__, name, __all__)
