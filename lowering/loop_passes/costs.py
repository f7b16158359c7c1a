"""How long code takes, roughly."""

from math import prod

from xdsl.ir import Operation

from msir.dialects import loop
from msir.dialects.dtypes import spec_of

TRANSCENDENTAL = ("exp", "expm1", "log", "log1p", "tanh", "erf", "sin", "cos", "pow")
_WEIGHTS = dict.fromkeys(TRANSCENDENTAL, 24) | dict.fromkeys(("div", "sqrt"), 12)
"""As how many additions a function counts."""


def work(root: Operation) -> int:
    """How many simple scalar operations one pass over `root` takes."""
    if isinstance(root, loop.Arithmetic):
        return _WEIGHTS.get(root.function, 1)
    if isinstance(root, loop.Copy):
        return spec_of(root.operands[0].type).size
    own = sum(work(op) for region in root.regions for block in region.blocks for op in block.ops)
    return own * prod(root.extents) if isinstance(root, loop.Loop) else own + 1
