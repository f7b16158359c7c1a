"""`loop-skip-masked`"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from msir.dialects import loop
from msir.lowering.loop_passes.target_pass import TargetPass


class SkipMasked(TargetPass):
    """Skip a reduction wherever a mask discards its result, as in causal attention.

    Expects nests in their final shape. Marks each long reduction whose result reaches only one arm
    of a `loop.select`:

        %s = loop.reduce add (%k) in [64] : f32 { ... }
        %y = loop.select %keep, %s, %fill : f32

    becomes

        %s = loop.reduce add (%k) in [64] skip_masked : f32 { ... }
        %y = loop.select %keep, %s, %fill : f32
    """

    name = "loop-skip-masked"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        least_terms = self.target.vectorizing.least_masked_terms
        for inner in loop.loops(op):
            if (
                isinstance(inner, loop.Reduce)
                and loop.likely_points(inner.variables) >= least_terms
            ):
                mask = inner.mask()
                if mask and not _compares_floats(mask.condition):
                    inner.schedule(skip_masked=1)


def _compares_floats(condition: SSAValue) -> bool:
    """Such a condition, as in the gradient of ReLU, is seldom uniform over a whole tile."""
    owner = condition.owner
    return isinstance(owner, loop.Arithmetic) and loop.dtype_of(owner.operands[0]).is_float
