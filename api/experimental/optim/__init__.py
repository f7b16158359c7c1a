"""Optimizers with `param_groups`, whose settings may change between steps."""

from msir.experimental.optim import _adaptive, _moments, _plain, lr_scheduler
from msir.experimental.optim._adaptive import *
from msir.experimental.optim._moments import *
from msir.experimental.optim._plain import *
from msir.experimental.optim.optimizer import Optimizer

__all__ = ["Optimizer", "lr_scheduler"]
__all__ += _adaptive.__all__
__all__ += _moments.__all__
__all__ += _plain.__all__
