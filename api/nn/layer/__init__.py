"""Layers, by family."""

from msir.nn.layer import activation, basic, container, conv, pooling
from msir.nn.layer.activation import *
from msir.nn.layer.basic import *
from msir.nn.layer.container import *
from msir.nn.layer.conv import *
from msir.nn.layer.pooling import *

__all__ = []
__all__ += activation.__all__
__all__ += basic.__all__
__all__ += container.__all__
__all__ += conv.__all__
__all__ += pooling.__all__
