"""Optimizers."""

from msir.nn.optim import ada_grad, adam, lamb, momentum, rmsprop, sgd
from msir.nn.optim.ada_grad import *
from msir.nn.optim.adam import *
from msir.nn.optim.lamb import *
from msir.nn.optim.momentum import *
from msir.nn.optim.optimizer import Optimizer
from msir.nn.optim.rmsprop import *
from msir.nn.optim.sgd import *

__all__ = ["Optimizer"]
__all__ += ada_grad.__all__
__all__ += adam.__all__
__all__ += lamb.__all__
__all__ += momentum.__all__
__all__ += rmsprop.__all__
__all__ += sgd.__all__
