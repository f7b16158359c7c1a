"""`loop-swap-buffers`"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.loop.effects import effects_of
from msir.dialects.signature import may_recurse
from msir.dialects.symbolic import estimate
from msir.lowering.loop_passes.restructure import insert_before
from msir.lowering.targets.target import Fusion


@dataclass(frozen=True)
class SwapBuffers(ModulePass):
    """Double-buffer a loop whose body ends by copying `least_bytes` or more into its state.

    Expects an `scf.while` whose test only reads a flag. Leaves it unrolled twice, with the two
    buffers swapped in the second iteration, so the copy runs only if the loop ends between the two:

        do { step(%state -> %next)  loop.copy %next, %state }

    becomes

        do {
          step(%state -> %next)
          scf.if %continues { step(%next -> %state) } else { loop.copy %next, %state }
        }
    """

    name = "loop-swap-buffers"

    least_bytes: int = Fusion.least_swapped_bytes

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for repeated in [x for x in loop.outside_nests(op) if isinstance(x, scf.WhileOp)]:
            if _is_plain(repeated) and (copies := self._last_copies(repeated)):
                _unroll_twice(repeated, copies)

    def _last_copies(self, repeated: scf.WhileOp) -> list[loop.Copy]:
        """The copies from a buffer of the body to an outer one, after which neither is used."""
        body, found = repeated.after_region.block, []
        used_later = effects_of(repeated.before_region.block).touched
        for op in reversed(body.ops):
            if isinstance(op, loop.Copy) and used_later.isdisjoint(effects_of(op).touched):
                source, target = (loop.storage_of(buffer).owner for buffer in op.operands)
                is_fresh = isinstance(source, loop.Alloc) and source.parent is body
                is_state = isinstance(target, Block) or target.parent is not body
                if (
                    is_fresh
                    and is_state
                    and estimate(spec_of(op.operands[0].type).nbytes) >= self.least_bytes
                ):
                    found.append(op)
            used_later |= effects_of(op).touched
        return found


def _is_plain(repeated: scf.WhileOp) -> bool:
    """Whether its test only reads a flag, and its body is cheap to have twice."""
    test, body = repeated.before_region.block, repeated.after_region
    return (
        all(isinstance(op, loop.Load | scf.ConditionOp) for op in test.ops)
        and not any(isinstance(op, scf.WhileOp) for op in body.walk())
        and not may_recurse(repeated)
    )


def _unroll_twice(repeated: scf.WhileOp, copies: list[loop.Copy]) -> None:
    body, (*test, condition) = repeated.after_region.block, repeated.before_region.block.ops
    partner: dict[SSAValue, SSAValue] = {}
    for copy in copies:
        source, target = map(loop.storage_of, copy.operands)
        partner |= {source: target, target: source}
    *statements, end = body.ops
    # In the second iteration, these buffers and their views become views of their partners.
    swapped = dict.fromkeys(
        value
        for op in body.walk()
        for value in (*op.operands, *op.results)
        if loop.storage_of(value) in partner
    )
    mapping: dict[SSAValue, SSAValue] = {
        value: insert_before(
            end, loop.View.of([partner[loop.storage_of(value)]], value.type)
        ).result
        for value in swapped
    }
    second: list[Operation] = [
        op.clone(mapping)
        for op in statements
        if op not in copies and swapped.keys().isdisjoint(op.results)
    ]
    for op in test:
        insert_before(end, op.clone(mapping))
    last = [body.detach_op(copy) for copy in copies]
    goes_on, stops = (Region(Block([*ops, end.clone()])) for ops in (second, last))
    insert_before(end, scf.IfOp(mapping[condition.operands[0]], [], goes_on, stops))
