"""The `ge` dialect: GE's operators on tensors, with value semantics."""

from xdsl.ir import Dialect

from msir.dialects.dtypes import OpaqueType, StackType
from msir.dialects.ge.activation import *
from msir.dialects.ge.collectives import *
from msir.dialects.ge.contraction import *
from msir.dialects.ge.convolution import *
from msir.dialects.ge.creation import *
from msir.dialects.ge.custom import *
from msir.dialects.ge.differentiation import *
from msir.dialects.ge.elementwise import *
from msir.dialects.ge.gathering import *
from msir.dialects.ge.graph import *
from msir.dialects.ge.indexing import *
from msir.dialects.ge.logic import *
from msir.dialects.ge.loss import *
from msir.dialects.ge.mapping import *
from msir.dialects.ge.normalization import *
from msir.dialects.ge.operator import OPERATORS as OPERATORS
from msir.dialects.ge.operator import Node as Node
from msir.dialects.ge.operator import Operator as Operator
from msir.dialects.ge.operator import constant_value as constant_value
from msir.dialects.ge.operator import dims_value as dims_value
from msir.dialects.ge.operator import static_array as static_array
from msir.dialects.ge.optimizers import *
from msir.dialects.ge.padding import *
from msir.dialects.ge.quantization import *
from msir.dialects.ge.random import *
from msir.dialects.ge.reduction import *
from msir.dialects.ge.resizing import *
from msir.dialects.ge.shape import *
from msir.dialects.ge.shapes import extent_array as extent_array
from msir.dialects.ge.sorting import *
from msir.dialects.ge.spatial import *
from msir.dialects.ge.state import *
from msir.dialects.ge.symbolic import *
from msir.dialects.ge.trigonometry import *
from msir.dialects.ge.volumes import *
from msir.dialects.ge.window import *
from msir.dialects.symbolic.syntax import DimsAttr, ExtentAttr, SymbolsAttr


def dialect() -> Dialect:
    """Every operator that is declared so far."""
    return Dialect(
        "ge", list(OPERATORS.values()), [OpaqueType, StackType, DimsAttr, ExtentAttr, SymbolsAttr]
    )
