"""The `loop` dialect: buffers, nests of loops over them, and arithmetic on scalars."""

from xdsl.ir import Dialect

from msir.dialects.loop import (
    buffers,
    collectives,
    indices,
    nests,
    prefetch,
    scalars,
    streams,
    subscripts,
)
from msir.dialects.loop.buffers import *
from msir.dialects.loop.collectives import *
from msir.dialects.loop.indices import *
from msir.dialects.loop.linear import Linear as Linear
from msir.dialects.loop.nests import *
from msir.dialects.loop.prefetch import *
from msir.dialects.loop.queries import *
from msir.dialects.loop.scalars import *
from msir.dialects.loop.schedules import *
from msir.dialects.loop.streams import *
from msir.dialects.loop.subscripts import *
from msir.dialects.loop.syntax import Numbers

_DECLARED = [
    getattr(module, name)
    for module in (buffers, collectives, indices, nests, prefetch, scalars, streams, subscripts)
    for name in module.__all__
]

LOOP = Dialect(
    "loop",
    [op for op in _DECLARED if isinstance(op, type) and "name" in vars(op)]
    + list(scalars.ARITHMETIC.values()),
    [Numbers],
)
