"""Accumulating gradients over several steps."""

from msir.boost import grad_accumulation
from msir.boost.grad_accumulation import *

__all__ = []
__all__ += grad_accumulation.__all__
