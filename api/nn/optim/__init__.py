"""Optimizers."""

from msir.common._names import unsupported
from msir.nn.optim import (
    ada_grad,
    adafactor,
    adam,
    asgd,
    lamb,
    lars,
    momentum,
    proximal,
    rmsprop,
    rprop,
    sgd,
)
from msir.nn.optim.ada_grad import *
from msir.nn.optim.adafactor import *
from msir.nn.optim.adam import *
from msir.nn.optim.asgd import *
from msir.nn.optim.lamb import *
from msir.nn.optim.lars import *
from msir.nn.optim.momentum import *
from msir.nn.optim.optimizer import Optimizer
from msir.nn.optim.proximal import *
from msir.nn.optim.rmsprop import *
from msir.nn.optim.rprop import *
from msir.nn.optim.sgd import *

(thor,) = unsupported("thor", "train with Momentum, LARS or Lamb")

__all__ = ["Optimizer", "thor"]
__all__ += ada_grad.__all__
__all__ += adam.__all__
__all__ += lamb.__all__
__all__ += momentum.__all__
__all__ += rmsprop.__all__
__all__ += sgd.__all__
__all__ += adafactor.__all__
__all__ += asgd.__all__
__all__ += lars.__all__
__all__ += proximal.__all__
__all__ += rprop.__all__
