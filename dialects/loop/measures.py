"""The size of a nest's data and of its work, whatever the machine."""

from collections.abc import Mapping
from math import prod

from xdsl.ir import Operation

from msir.dialects.dtypes import spec_of
from msir.dialects.loop.buffers import Alloc, Copy
from msir.dialects.loop.prefetch import Prefetch
from msir.dialects.loop.scalars import Arithmetic, dtype_of
from msir.dialects.loop.schedules import INDEX, Loop
from msir.dialects.loop.subscripts import Store

HYPERBOLIC = ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")
EXPONENTIAL = ("exp", "expm1", "log", "log1p", "erf", *HYPERBOLIC)
CIRCULAR = ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")
TRANSCENDENTAL = ("pow", *EXPONENTIAL, *CIRCULAR)
INLINE_IN_FLOAT64 = ("exp", "log", "tanh", "sin", "cos")


def operation_count(root: Operation, weights: Mapping[str, int]) -> int:
    """How many scalar operations one run of `root` takes. A function counts as its weight, or 1."""
    if isinstance(root, Arithmetic):
        return weights.get(root.function, 1)
    if isinstance(root, Copy):
        return spec_of(root.operands[0].type).size
    if isinstance(root, Prefetch):
        return 0
    inner = (op for region in root.regions for block in region.blocks for op in block.ops)
    own = sum(operation_count(op, weights) for op in inner)
    return own * prod(root.extents) if isinstance(root, Loop) else own + 1


def element_bits(op: Loop) -> int:
    """The width of the widest float in `op` or, if it has none, of its widest scalar."""
    types = {
        value.type: value
        for inner in op.walk()
        for value in (inner.operands[1:2] if isinstance(inner, Store) else inner.results)
    }
    dtypes = [dtype_of(value) for type, value in types.items() if type != INDEX]
    floats = [dtype for dtype in dtypes if dtype.is_float]
    return max((dtype.bits for dtype in floats or dtypes), default=32)


def symbolic_sizes(root: Operation) -> list[int]:
    """The distinct sizes of the buffers, in bytes, that are not numbers."""
    sizes = (op.planned_bytes for op in root.walk() if isinstance(op, Alloc))
    return [*dict.fromkeys(size for size in sizes if type(size) is not int)]
