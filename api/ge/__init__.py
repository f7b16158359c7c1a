"""GE's graph builder: make nodes with `ge.op`, join them in a `Graph`, and run it in a `Session`."""

from typing import Any as _Any

from msir.dialects.diagnostics import unknown_name as _unknown_name
from msir.dialects.ge.header import HeaderWarning
from msir.dialects.ge.header_syntax import HeaderError
from msir.ge import ir_option, op
from msir.ge._building import GEFinalize, GEInitialize, aclgrph_build_model, aclgrph_save_model
from msir.ge._desc import UNKNOWN_DIM, UNKNOWN_RANK, DataType, Format, Shape, TensorDesc
from msir.ge._graph import Graph
from msir.ge._operator import Operator
from msir.ge._parsing import aclgrph_parse_onnx, aclgrph_parse_tensorflow
from msir.ge._prototypes import define, describe_ops, function, load_ops
from msir.ge._session import Session
from msir.ge._tensor import Tensor
from msir.lowering.importers.ge.errors import GraphError

globals().update(DataType.__members__, **Format.__members__)

aclgrph_build_initialize, aclgrph_build_finalize = GEInitialize, GEFinalize

__all__ = [
    "UNKNOWN_DIM",
    "UNKNOWN_RANK",
    "DataType",
    "Format",
    "GEFinalize",
    "GEInitialize",
    "Graph",
    "GraphError",
    "HeaderError",
    "HeaderWarning",
    "Operator",
    "Session",
    "Shape",
    "Tensor",
    "TensorDesc",
    "aclgrph_build_finalize",
    "aclgrph_build_initialize",
    "aclgrph_build_model",
    "aclgrph_parse_onnx",
    "aclgrph_parse_tensorflow",
    "aclgrph_save_model",
    "define",
    "describe_ops",
    "function",
    "ir_option",
    "load_ops",
    "op",
]
__all__ += [*DataType.__members__, *Format.__members__]


def __getattr__(name: str) -> _Any:
    """Also tells type checkers that there are names, DT_* and FORMAT_*, which they cannot see."""
    raise _unknown_name("msir.ge", name, __all__)
