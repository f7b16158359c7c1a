"""Layers, by family."""

from msir.nn.layer import (
    activation,
    basic,
    combined,
    container,
    conv,
    embedding,
    image,
    math,
    normalization,
    padding,
    pooling,
    rnn_cells,
    rnns,
    transformer,
)
from msir.nn.layer.activation import *
from msir.nn.layer.basic import *
from msir.nn.layer.combined import *
from msir.nn.layer.container import *
from msir.nn.layer.conv import *
from msir.nn.layer.embedding import *
from msir.nn.layer.image import *
from msir.nn.layer.math import *
from msir.nn.layer.normalization import *
from msir.nn.layer.padding import *
from msir.nn.layer.pooling import *
from msir.nn.layer.rnn_cells import *
from msir.nn.layer.rnns import *
from msir.nn.layer.transformer import *

__all__ = []
__all__ += activation.__all__
__all__ += basic.__all__
__all__ += combined.__all__
__all__ += container.__all__
__all__ += conv.__all__
__all__ += embedding.__all__
__all__ += image.__all__
__all__ += math.__all__
__all__ += normalization.__all__
__all__ += padding.__all__
__all__ += pooling.__all__
__all__ += rnn_cells.__all__
__all__ += rnns.__all__
__all__ += transformer.__all__
