"""The `loop` dialect: buffers, nests of loops over them, and arithmetic on scalars."""

from xdsl.ir import Dialect

from msir.dialects.loop import buffers, collectives, nests, scalars, streams
from msir.dialects.loop.buffers import *
from msir.dialects.loop.collectives import *
from msir.dialects.loop.linear import Linear as Linear
from msir.dialects.loop.nests import *
from msir.dialects.loop.scalars import *
from msir.dialects.loop.streams import *
from msir.dialects.loop.syntax import Numbers

_DECLARED = [
    getattr(module, name)
    for module in (buffers, collectives, nests, scalars, streams)
    for name in module.__all__
]

LOOP = Dialect(
    "loop",
    [op for op in _DECLARED if isinstance(op, type) and "name" in vars(op)]
    + list(scalars.ARITHMETIC.values()),
    [Numbers],
)
