"""The `pyfront` dialect: an untyped representation of Python source."""

from xdsl.ir import Dialect

from msir.dialects.pyfront.ops import *
from msir.dialects.pyfront.syntax import OBJECT as OBJECT
from msir.dialects.pyfront.syntax import ObjectType
from msir.dialects.pyfront.syntax import PyOp as PyOp

PYFRONT = Dialect("pyfront", [*PyOp.__subclasses__()], [ObjectType])
