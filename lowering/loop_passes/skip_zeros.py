"""`loop-skip-zeros`"""

from collections.abc import Sequence, Set

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import BOOL, F32, Spec, buffer_type
from msir.dialects.loop import Linear, extent_of, likely_extent, likely_points
from msir.dialects.loop.effects import statement_of
from msir.lowering.loop_passes.packing import reads_windows
from msir.lowering.loop_passes.restructure import (
    Op,
    inner_loops,
    insert_before,
    is_final,
    reindexed,
)
from msir.lowering.loop_passes.scheduling import split
from msir.lowering.loop_passes.target_pass import TargetPass
from msir.lowering.targets.target import Target


class SkipZeros(TargetPass):
    """Skip the blocks of a product in which a masked exponential is 0, as in causal attention.

    The zeros are found at run time, so any mask serves. Their products with a block of the other operand sum
    to 0, or to NaN if that block is not finite. That sum is the same for all rows, so it is computed
    once, and the result is exact.

    Expects register tiles. Leaves two kernels that summarise the blocks of the operands, and a
    `loop.select` that `loop-skip-masked` turns into a branch:

        %y = loop.reduce add (%k) in [1024] { weights[%i, %k] * values[%k, %j] }

    becomes

        %y = loop.reduce add (%b) in [8] {
          %part = loop.reduce add (%k) in [128] { weights[%i, %b, %k] * values[%b, %k, %j] }
          loop.select is_nonzero[%i, %b], %part, times_zero[%b, %j]
        }
    """

    name = "loop-skip-zeros"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, flow = self.target, _MaskFlow()
        for kernel in loop.kernels(op):
            if factors := _sparse_product(kernel, flow.vanishing, target):
                _skip_blocks(*factors, target.tiling.zero_block)
            else:
                flow.visit(kernel)


class _MaskFlow:
    """Follows what may be a mask through values and buffers. A wrong guess costs only speed."""

    def __init__(self) -> None:
        self.masked = set[SSAValue]()
        """What a select or an addition may have made very negative."""
        self.vanishing = set[SSAValue]()
        """What is 0 wherever the exponential of such a value is."""

    def visit(self, kernel: loop.Parallel) -> None:
        for op in kernel.walk():
            if isinstance(op, loop.Access):
                storage = loop.storage_of(op.buffer)
                ends = (
                    (op.operands[1], storage)
                    if isinstance(op, loop.Store)
                    else (storage, op.result)
                )
                for found in (self.masked, self.vanishing):
                    if ends[0] in found:
                        found.add(ends[1])
            elif self._vanishes(op):
                self.vanishing.update(op.results)
            elif self._is_masked(op):
                self.masked.update(op.results)

    def _is_masked(self, op: Operation) -> bool:
        match _function(op):
            case "select" | "add":
                return True
            case "mul":
                return not self.masked.isdisjoint(op.operands)
            case "sub" | "div" | "cast":
                return op.operands[0] in self.masked
        return False

    def _vanishes(self, op: Operation) -> bool:
        found = [value in self.vanishing for value in op.operands]
        match _function(op):
            case "exp":
                return op.operands[0] in self.masked
            case "mul" | "neg" | "cast":
                return any(found)
            case "div":
                return found[0] and not found[1]
            case "select":
                arms = (x in self.vanishing or _is_zero(x) for x in op.operands[1:])
                return any(found) and all(arms)
        return False


def _function(op: Operation) -> str:
    return op.name.removeprefix("loop.")


def _is_zero(value: SSAValue) -> bool:
    return isinstance(value.owner, loop.Constant) and bool(value.owner.value == 0)


def _sparse_product(
    kernel: loop.Parallel, vanishing: Set[SSAValue], target: Target
) -> tuple[loop.Load, loop.Load] | None:
    """The factors of a tiled product that repays the summaries, of which the first may vanish."""
    nested, tuning = inner_loops(kernel), target.tiling
    if kernel.lanes == 1 or len(nested) != 1 or not isinstance(op := nested[0], loop.Reduce):
        return None
    loads = [x for x in op.body.ops if isinstance(x, loop.Load) and not x.is_computed]
    sparse = [load for load in loads if loop.storage_of(load.buffer) in vanishing]
    if len(loads) != 2 or len(sparse) != 1 or not _sums_products(op, loads) or is_final(kernel):
        return None
    reuses = [likely_points(v for v in kernel.variables if not x.offset[v]) for x in loads]
    if (
        likely_extent(op.variables[-1]) < 2 * tuning.zero_block
        or min(reuses) < tuning.least_reuse_to_skip_zeros
        or any(map(reads_windows, loads))
    ):
        return None
    loads.remove(sparse[0])
    return sparse[0], loads[0]


def _sums_products(op: loop.Reduce, loads: Sequence[loop.Load]) -> bool:
    term = op.term.owner
    return (
        (op.combine, loop.dtype_of(op.result), op.dot) == ("add", F32, 1)
        and isinstance(term, loop.ARITHMETIC["mul"])
        and {*term.operands} == {load.result for load in loads}
        and bool(op.variables)
    )


def _skip_blocks(sparse: loop.Load, dense: loop.Load, size: int) -> None:
    op = sparse.parent_op()
    assert isinstance(op, loop.Reduce)
    op, _ = split(op, -1, size)
    blocks = insert_before(op, _sum_over(op.extents[:-1]))
    op.result.replace_all_uses_with(blocks.result)
    Operation.detach(op)
    blocks.body.add_op(op)
    op = reindexed(op, op.extents[-1:], lambda new: [*map(Linear.of, blocks.variables), *new])

    is_nonzero = _append(blocks, _summary(sparse, is_flag=True)).result
    times_zero = _append(blocks, _summary(dense, is_flag=False)).result
    chosen = _append(blocks, loop.Select.of([is_nonzero, op.result, times_zero], F32.mlir))
    _append(blocks, loop.Yield.of(chosen.results))


def _summary(load: loop.Load, is_flag: bool) -> loop.Load:
    """A load of whether the block that `load` reads has a nonzero, or else of its product with 0.

    The kernel that computes this goes ahead of that of `load`.
    """
    kernel, block = statement_of(load), load.parent_op()
    assert isinstance(block, loop.Reduce)
    offset, (along,) = load.offset.estimated(), block.variables
    kept = sorted((v for v in offset.terms if v is not along), key=lambda v: -abs(offset[v]))
    spec = Spec(tuple(map(extent_of, kept)), BOOL if is_flag else F32)
    buffer = insert_before(kernel, loop.Alloc.of((), buffer_type(spec))).result
    summary = insert_before(kernel, loop.Parallel.over(spec.shape))
    zero = _append(summary, loop.Constant.holding(0, F32)).result
    total = _append(summary, _sum_over(block.extents))
    index = [*map(Linear.of, summary.variables)]
    renamed = dict(zip([*kept, along], [*index, Linear.of(total.variables[0])]))
    subscripts = [subscript.substitute(renamed) for subscript in load.subscripts]
    value = _append(total, loop.Load.at([load.buffer], subscripts, F32.mlir)).result
    function, operands = ("abs", [value]) if is_flag else ("mul", [value, zero])
    term = _append(total, loop.ARITHMETIC[function].of(operands, F32.mlir))
    _append(total, loop.Yield.of(term.results))
    result = total.result
    if is_flag:
        result = _append(summary, loop.ARITHMETIC["not_equal"].of([result, zero], BOOL.mlir)).result
    _append(summary, loop.Store.at([buffer, result], index))
    return loop.Load.at([buffer], [*map(Linear.of, kept)], spec.dtype.mlir)


def _sum_over(extents: Sequence[int]) -> loop.Reduce:
    return loop.Reduce.over(extents, F32.mlir, combine=StringAttr("add"))


def _append(parent: loop.Loop, op: Op) -> Op:
    op.location = parent.location
    parent.body.add_op(op)
    return op
