"""`loop-interleave`"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from msir.dialects import loop
from msir.dialects.dtypes import F32, F64
from msir.dialects.loop.measures import INLINE_IN_FLOAT64, TRANSCENDENTAL
from msir.lowering.loop_passes.target_pass import TargetPass
from msir.lowering.targets.target import Target

_INLINED = {F32: TRANSCENDENTAL, F64: INLINE_IN_FLOAT64}
"""Any other function is a call for each lane."""


class Interleave(TargetPass):
    """Evaluate functions such as `exp` on several registers at once, to hide their latency.

    Such a function is a long chain of dependent instructions, and interleaved chains advance
    together. Expects vectorised nests. Marks each innermost loop that has such a function and more
    lanes than one register:

        loop.parallel (%i) in [4096] lanes 64 { ... loop.exp ... }

    becomes, with registers of 512 bits,

        loop.parallel (%i) in [4096] lanes 64 interleave 4 { ... loop.exp ... }
    """

    name = "loop-interleave"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = self.target
        for inner in loop.loops(op):
            if inner.lanes > 1 and inner.interleave == 1:
                count = interleave_count(inner, target)
                if count > 1 and inner.filled_lanes > target.register_lanes(inner):
                    inner.schedule(interleave=count)


def interleave_count(op: loop.Loop, target: Target) -> int:
    """How many registers of the lanes of `op` should be computed together."""
    has_chain = any(
        isinstance(inner, loop.Arithmetic)
        and inner.function in _INLINED.get(loop.dtype_of(inner.result), ())
        for inner in op.body.ops
    )
    is_innermost = not any(inner.regions for inner in op.body.ops)
    return target.vectorizing.interleaved_registers if has_chain and is_innermost else 1
