"""`Feature.OPERAND_CASTS`: under `to_float`, arithmetic casts Parameters and other stored Tensors.

MindSpore casts these in both of its modes. It casts intermediate results in eager mode alone, and
ours stay as they are, since the library widens some of them on purpose.
"""

import sys
from collections.abc import Sequence
from typing import Any

from msir.runtime import compat
from msir.runtime.tensor import Tensor, birth_of
from msir.runtime.tensor.modes import Modes

_FAMILIES = frozenset({
    "arithmetic", "comparison", "elementwise", "joining", "linalg", "operators", "products", "shape",
    "shortcuts",
})  # fmt: skip
"""The modules whose functions cast. None of them writes, so no update rounds a Parameter."""


def cast_stored(operands: Sequence[Any], modes: Modes) -> Sequence[Any]:
    """`operands`, with each float Tensor that is older than the Cell's call in the Cell's dtype."""
    autocast, started = modes.autocast, modes.started
    if autocast is None or not autocast.casts_stored or started is None:
        return operands
    if compat.entry_module(sys._getframe()).rpartition(".")[2].lstrip("_") not in _FAMILIES:
        return operands
    return [
        x.astype(autocast.dtype)
        if isinstance(x, Tensor) and x.dtype.is_float and birth_of(x) < started
        else x
        for x in operands
    ]
