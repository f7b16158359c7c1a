"""What every loop has: variables, their extents, and a schedule."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import ClassVar, NamedTuple, Self

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute, Block, BlockArgument, Region, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from msir.dialects.loop.buffers import Alloc
from msir.dialects.loop.syntax import LoopOp, Numbers, require
from msir.dialects.symbolic import is_static, known_at_most
from msir.dialects.symbolic.syntax import (
    extents_text,
    parse_extents,
)

__all__ = ["INDEX", "Loop", "at_most", "private_buffers"]

INDEX = IndexType()


def at_most(count: int, extent: int) -> int:
    """`count`, or a static `extent` that is less."""
    return min(count, extent) if type(extent) is int else count


class Mask(NamedTuple):
    condition: SSAValue
    keeps: bool
    """The value of the condition at the points that need the reduction."""


class Loop(LoopOp):
    """`loop.parallel (%i, %j) in [128, 64] unroll [6, 1] lanes 32 threads 1 { ... }`

    What follows the extents is the schedule, which changes speed alone. `lanes` points of the
    last variable, the vectorised axis, run as vectors, and `interleave` registers of them are
    computed together. `unroll` gives each variable its unroll-and-jam count. A nonzero entry of
    `tails` replaces a variable's last full iteration and its remainder by two iterations of that
    many points. The first `threads` variables are distributed over the thread pool. With `dot`, the
    few points of a reduction's last variable run together, as one instruction if the target has it.
    A `manual` kernel has its author's schedule, so no pass restructures it or gives it threads.
    """

    region_count = 1
    can_be_outermost: ClassVar[bool] = False
    is_reduction: ClassVar[bool] = False

    @classmethod
    def over(
        cls, extents: Sequence[int], type: Attribute | None = None, **attributes: Attribute
    ) -> Self:
        loop = cls.of((), type, extents=Numbers(tuple(extents)), **attributes)
        loop.add_region(Region(Block(arg_types=[INDEX] * len(extents))))
        return loop

    @property
    def body(self) -> Block:
        return self.regions[0].block

    @property
    def variables(self) -> tuple[BlockArgument, ...]:
        return self.body.args

    @property
    def extents(self) -> tuple[int, ...]:
        return self.numbers("extents")

    @property
    def unroll(self) -> tuple[int, ...]:
        return self.numbers("unroll") or (1,) * len(self.extents)

    @property
    def lanes(self) -> int:
        return next(iter(self.numbers("lanes")), 1)

    @property
    def filled_lanes(self) -> int:
        """The lanes, or the extent of the vectorised axis if that is known to be less."""
        return at_most(self.lanes, self.extents[-1])

    @property
    def interleave(self) -> int:
        return next(iter(self.numbers("interleave")), 1)

    @property
    def dot(self) -> int:
        return next(iter(self.numbers("dot")), 1)

    @property
    def tails(self) -> tuple[int, ...]:
        return self.numbers("tails") or (0,) * len(self.extents)

    @property
    def skips_masked(self) -> bool:
        return any(self.numbers("skip_masked"))

    @property
    def is_manual(self) -> bool:
        return any(self.numbers("manual"))

    @property
    def threads(self) -> int:
        return next(iter(self.numbers("threads")), 0)

    @property
    def steps(self) -> tuple[int, ...]:
        """How many points of each variable one iteration covers."""
        return (*self.unroll[:-1], self.unroll[-1] * self.lanes * self.dot) if self.extents else ()

    def schedule(self, **entries: int | Sequence[int]) -> None:
        for name, value in entries.items():
            self.attributes[name] = Numbers((value,) if isinstance(value, int) else tuple(value))

    def enclosing(self) -> Iterator["Loop"]:
        parent = self.parent_op()
        while isinstance(parent, Loop):
            yield parent
            parent = parent.parent_op()

    def iterations(self, axis: int) -> list[range]:
        """The first points of a static variable's iterations: the full ones, then the shorter."""
        extent, step, tail = self.extents[axis], self.steps[axis], self.tails[axis]
        rest = 2 * tail or extent % step
        runs = range(0, extent - rest, step), range(extent - rest, extent, tail or rest or 1)
        return [starts for starts in runs if starts]

    def mask(self) -> Mask | None:
        """The condition under which its result is needed, if it has one."""
        return None

    def check(self) -> None:
        require(
            self.body.arg_types == (INDEX,) * len(self.extents),
            f"{self.name} needs an index for each extent",
        )
        require(all(known_at_most(0, n) for n in self.extents), "an extent cannot be negative")
        require(
            self.can_be_outermost or isinstance(self.parent_op(), Loop),
            f"{self.name} must be inside loop.parallel",
        )
        self.check_schedule()

    def check_schedule(self) -> None:
        rank, enclosing = len(self.extents), list(self.enclosing())
        require(
            len(self.unroll) == rank and all(1 <= count <= 64 for count in self.unroll),
            "unroll needs a count from 1 to 64 for each variable",
        )
        require(1 <= self.lanes <= 1024, "lanes must be from 1 to 1024")
        if self.lanes > 1:
            require(
                rank and self.unroll[-1] == 1, "lanes need a last variable that is not unrolled"
            )
            require(all(loop.lanes == 1 for loop in enclosing), "loops with lanes cannot nest")
        require(
            0 <= self.threads <= (0 if enclosing else rank),
            "threads count variables of an outermost loop",
        )
        require(
            self.interleave == 1 or (self.interleave in (2, 4, 8) and self.lanes > 1),
            "interleave must be 1, 2, 4 or 8, and needs lanes",
        )
        require(
            self.dot == 1
            or (
                self.dot in (2, 4)
                and self.is_reduction
                and self.lanes == 1
                and is_static(self.extents[-1:])
                and self.extents[-1:] == (self.dot,)
            ),
            "dot must be 2 or 4, and the extent of the last variable of a reduction without lanes",
        )
        require(len(self.tails) == rank, "tails need an entry for each variable")
        for axis, (extent, count, tail) in enumerate(zip(self.extents, self.unroll, self.tails)):
            require(
                not tail
                or (type(extent) is int and count < extent and 2 * tail == count + extent % count),
                "two tails must cover the last full iteration and the remainder",
            )
            require(not tail or axis >= self.threads, "a variable with threads cannot have tails")
        require(
            not self.skips_masked or self.mask(),
            "skip_masked needs a reduction whose result reaches only one arm of a loop.select",
        )
        require(not (self.is_manual and enclosing), "only an outermost loop can be manual")
        require(
            (not enclosing and prod(self.steps) == 1) or not private_buffers(self),
            "a private buffer needs an outermost loop without unroll or lanes",
        )

    def print(self, printer: Printer) -> None:
        with printer.delimited(" (", ")"):
            printer.print_list(self.variables, printer.print_ssa_value)
        printer.print_string(f" in {extents_text(self.extents)}")
        if max(self.unroll, default=1) > 1:
            printer.print_string(f" unroll {list(self.unroll)}")
        if any(self.tails):
            printer.print_string(f" tails {list(self.tails)}")
        if self.lanes > 1:
            printer.print_string(f" lanes {self.lanes}")
        if self.interleave > 1:
            printer.print_string(f" interleave {self.interleave}")
        if self.dot > 1:
            printer.print_string(f" dot {self.dot}")
        if self.threads:
            printer.print_string(f" threads {self.threads}")
        if self.skips_masked:
            printer.print_string(" skip_masked")
        if self.is_manual:
            printer.print_string(" manual")
        self.print_type(printer)
        printer.print_string(" ")
        printer.print_region(self.regions[0], print_entry_block_args=False, print_empty_block=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def integers() -> Numbers:
            listed = parser.parse_comma_separated_list(
                Parser.Delimiter.SQUARE, parser.parse_integer
            )
            return Numbers(tuple(listed))

        variables = parser.parse_comma_separated_list(
            Parser.Delimiter.PAREN, lambda: parser.parse_argument(expect_type=False).resolve(INDEX)
        )
        parser.parse_keyword("in")
        attributes = {"extents": Numbers(parse_extents(parser))}
        for word in ("unroll", "tails"):
            if parser.parse_optional_keyword(word):
                attributes[word] = integers()
        for word in ("lanes", "interleave", "dot", "threads"):
            if parser.parse_optional_keyword(word):
                attributes[word] = Numbers((parser.parse_integer(),))
        for word in ("skip_masked", "manual"):
            if parser.parse_optional_keyword(word):
                attributes[word] = Numbers((1,))
        loop = cls.of((), cls.parse_type(parser), **attributes)
        loop.add_region(parser.parse_region(variables))
        return loop


def private_buffers(kernel: Loop) -> list[Alloc]:
    return [op for op in kernel.body.ops if isinstance(op, Alloc)]
