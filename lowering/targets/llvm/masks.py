"""Reductions whose result a mask may discard, as it does with half the scores of causal attention."""

from typing import NamedTuple

from xdsl.ir import SSAValue

from msir.dialects import loop

_LEAST_TERMS = 16
"""Fewer cost no more than looking at the mask twice."""


class Mask(NamedTuple):
    condition: SSAValue
    keeps: bool
    """The value of the condition at the points that need the reduction."""


def mask_of(reduction: loop.Reduce) -> Mask | None:
    """The `loop.select` in one arm of which all uses end, if its condition can be known first."""
    if loop.points(reduction.variables) < _LEAST_TERMS:
        return None
    value: SSAValue = reduction.result
    op = reduction.next_op
    while op is not None and not isinstance(op, loop.Loop | loop.Store | loop.Yield):
        if value in op.operands:
            if not value.has_one_use():
                return None
            if isinstance(op, loop.Select):
                condition, then, _ = op.operands
                is_mask = value is not condition and not _compares_floats(condition)
                return Mask(condition, value is then) if is_mask else None
            value = op.results[0]
        op = op.next_op
    return None


def _compares_floats(condition: SSAValue) -> bool:
    """Such a condition, as in the gradient of ReLU, is seldom the same all over a tile."""
    owner = condition.owner
    return isinstance(owner, loop.Arithmetic) and loop.dtype_of(owner.operands[0]).is_float
