"""The three kinds of loop. The verifier refuses parallel points that depend on each other."""

from typing import Any, Self

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator
from xdsl.utils.exceptions import VerifyException

from msir.dialects.dtypes import DType
from msir.dialects.loop.buffers import Alloc
from msir.dialects.loop.overlap import collide, sample_sizes
from msir.dialects.loop.prefetch import Prefetch
from msir.dialects.loop.queries import conflicting_pairs, indices_outside
from msir.dialects.loop.scalars import ARITHMETIC, Scalar, Select, dtype_of
from msir.dialects.loop.schedules import Loop, Mask
from msir.dialects.loop.subscripts import Access, Store, Subscripted
from msir.dialects.loop.syntax import LoopOp, require

__all__ = ["For", "Parallel", "Reduce", "Yield", "identity", "kernels"]


def identity(combine: str, dtype: DType) -> Any:
    """The value of a reduction over nothing."""
    lowest, highest = dtype.limits
    return {"add": 0, "mul": 1, "max": lowest, "min": highest}[combine]


class Parallel(Loop):
    """Points that may run in any order. An outermost one is a kernel.

    No point may store to an element that another point loads or stores.
    """

    name = "loop.parallel"
    traits = traits_def(NoTerminator())
    can_be_outermost = True

    def check(self) -> None:
        super().check()
        _check_body(self)
        for store, other in conflicting_pairs(self, self):
            # Only the data can tell whether computed stores meet, as in a permutation they do not.
            if isinstance(other, Store) and (store.is_computed or other.is_computed):
                continue
            ours, theirs = store.footprint(), other.footprint()
            axes, shared = [(v, v) for v in self.variables], indices_outside(self, store, other)
            for sizes in sample_sizes([*ours.numbers(), *theirs.numbers()]):
                if collide(ours.at(sizes), theirs.at(sizes), axes, shared):
                    raise VerifyException(_race_message(store, other, sizes))


def _race_message(store: Access, other: Access, sizes: dict[str, int]) -> str:
    name = f"%{store.buffer.name_hint}" if store.buffer.name_hint else "a buffer"
    verb = "stores to" if isinstance(other, Store) else "loads"
    when = " when " + ", ".join(f"{symbol} = {size}" for symbol, size in sizes.items())
    return (
        "the points of loop.parallel must be independent, but one may store to an element of "
        f"{name} that another {verb}{when if sizes else ''}; use loop.reduce or loop.for"
    )


class For(Loop):
    """Points that run one after the other."""

    name = "loop.for"
    traits = traits_def(NoTerminator())

    def check(self) -> None:
        super().check()
        _check_body(self)

    def check_schedule(self) -> None:
        super().check_schedule()
        require(max(self.steps, default=1) == 1, "loop.for runs one point at a time")


class Reduce(Loop):
    """`%sum = loop.reduce add (%k) in [32] : f32 { ... loop.yield %term }`, in any order.

    With `skip_masked`, an iteration whose results are all discarded by its mask may skip it.
    """

    name = "loop.reduce"
    result_count = 1
    is_reduction = True

    @property
    def combine(self) -> str:
        return self.string("combine")

    @property
    def term(self) -> SSAValue:
        assert self.body.last_op is not None
        return self.body.last_op.operands[0]

    def mask(self) -> Mask | None:
        """The condition of the `loop.select` that alone receives the result, in one of its arms.

        No loop or store stands between the two, so the condition can be computed first.
        """
        value: SSAValue = self.result
        op = self.next_op
        while op is not None and not isinstance(op, Loop | Store | Yield):
            if value in op.operands:
                if not value.has_one_use() or not op.results:
                    return None
                if isinstance(op, Select):
                    condition, then, _ = op.operands
                    return None if value is condition else Mask(condition, value is then)
                value = op.results[0]
            op = op.next_op
        return None

    def check(self) -> None:
        super().check()
        _check_body(self)
        require(
            self.combine in ("add", "mul", "max", "min"),
            "loop.reduce combines by add, mul, max or min",
        )
        require(
            dtype_of(self.result) in ARITHMETIC[self.combine].dtypes,
            f"cannot reduce {self.result.type}",
        )
        require(self.term.type == self.result.type, "loop.reduce must yield its result's type")
        require(
            not any(isinstance(op, Store | Parallel | For) for op in self.body.ops),
            "a reduction cannot store",
        )

    def check_schedule(self) -> None:
        super().check_schedule()
        require(max(self.unroll, default=1) == 1, "a reduction cannot be unrolled")

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.combine}")
        super().print(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        combine = StringAttr(parser.parse_identifier())
        loop = super().parse(parser)
        loop.attributes["combine"] = combine
        return loop


class Yield(LoopOp):
    """`loop.yield %term` ends a `loop.reduce` with the term of one point."""

    name = "loop.yield"
    traits = traits_def(IsTerminator())
    arity = 1

    def check(self) -> None:
        require(isinstance(self.parent_op(), Reduce), "loop.yield ends a loop.reduce")


def _check_body(loop: Loop) -> None:
    for op in loop.body.ops:
        if isinstance(op, Alloc):
            continue
        require(
            isinstance(op, Scalar | Subscripted | Loop | Yield),
            f"{op.name} cannot be inside a loop",
        )
        for operand in op.operands[isinstance(op, Access | Prefetch) :]:
            block = operand.owner if isinstance(operand.owner, Block) else operand.owner.parent
            require(
                block and isinstance(block.parent_op(), Loop),
                "only buffers may come from outside a nest",
            )


def kernels(root: Operation) -> list[Parallel]:
    if isinstance(root, Parallel):
        return [root]
    return [
        kernel
        for region in root.regions
        for block in region.blocks
        for op in block.ops
        if op.regions
        for kernel in kernels(op)
    ]
