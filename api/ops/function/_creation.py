"""Making Tensors."""

from msir.runtime.functions.creation import arange, ones, ones_like, zeros, zeros_like
from msir.runtime.functions.random import rand, randn

__all__ = ["arange", "ones", "ones_like", "rand", "randn", "zeros", "zeros_like"]
