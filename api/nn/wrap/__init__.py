"""Cells that put a loss, a gradient or a whole training step round a network."""

from msir.nn.wrap import _slicing, cell_wrapper, grad_reducer, loss_scale
from msir.nn.wrap._slicing import *
from msir.nn.wrap.cell_wrapper import *
from msir.nn.wrap.grad_reducer import *
from msir.nn.wrap.loss_scale import *

__all__ = []
__all__ += _slicing.__all__
__all__ += cell_wrapper.__all__
__all__ += grad_reducer.__all__
__all__ += loss_scale.__all__
