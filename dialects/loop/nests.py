"""Loops, and the loads and stores inside them.

Every index is a loop variable or a clamped value, so each has a known extent, and the verifier
proves every access to be in bounds. It also refuses parallel points that depend on each other.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from math import prod
from operator import mul
from typing import Any, NamedTuple, Self

from xdsl.dialects.builtin import IndexType, StringAttr
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator
from xdsl.utils.exceptions import VerifyException

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType, spec_of
from msir.dialects.loop.buffers import Alloc, storage_of
from msir.dialects.loop.linear import Linear, strides_of
from msir.dialects.loop.overlap import Footprint, collide, sample_sizes
from msir.dialects.loop.scalars import ARITHMETIC, Scalar, Select, dtype_of
from msir.dialects.loop.syntax import LoopOp, Numbers, buffer_spec, require
from msir.dialects.operands import parse_operand
from msir.dialects.symbolic import estimate, is_static, known_at_most, proved_at_most
from msir.dialects.symbolic.syntax import (
    extent_text,
    extents_text,
    parse_extent,
    parse_extents,
    parse_optional_factor,
)

__all__ = [
    "INDEX",
    "Access",
    "Clamp",
    "For",
    "Index",
    "Load",
    "Loop",
    "Parallel",
    "Prefetch",
    "Reduce",
    "Store",
    "Subscripted",
    "Yield",
    "accesses",
    "at_most",
    "extent_of",
    "identity",
    "kernels",
    "likely_extent",
    "likely_points",
    "loops",
    "points",
    "private_buffers",
]

INDEX = IndexType()


def extent_of(index: SSAValue) -> int:
    """One more than the largest value that an index takes."""
    if isinstance(index, BlockArgument) and isinstance(owner := index.block.parent_op(), Loop):
        return owner.extents[index.index]
    if isinstance(index.owner, Clamp):
        return index.owner.extent
    raise TypeError("an index must be a loop variable or the result of loop.clamp")


def points(variables: Iterable[SSAValue]) -> int:
    return prod(map(extent_of, variables))


def at_most(count: int, extent: int) -> int:
    """`count`, or a static `extent` that is less."""
    return min(count, extent) if type(extent) is int else count


def likely_extent(index: SSAValue) -> int:
    """As `extent_of`, for costs and thresholds."""
    return estimate(extent_of(index))


def likely_points(variables: Iterable[SSAValue]) -> int:
    return prod(map(likely_extent, variables))


def points_inside(op: "Loop") -> int:
    """About how often the body of `op` is reached in one pass over its kernel."""
    return prod(likely_points(outer.variables) for outer in (op, *op.enclosing()))


def identity(combine: str, dtype: DType) -> Any:
    """The value of a reduction over nothing."""
    lowest, highest = dtype.limits
    return {"add": 0, "mul": 1, "max": lowest, "min": highest}[combine]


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

    def check(self) -> None:
        rank, enclosing = len(self.extents), list(self.enclosing())
        require(
            self.body.arg_types == (INDEX,) * rank, f"{self.name} needs an index for each extent"
        )
        require(all(known_at_most(0, n) for n in self.extents), "an extent cannot be negative")
        require(
            enclosing or isinstance(self, Parallel), f"{self.name} must be inside loop.parallel"
        )
        self.check_schedule()
        self._check_body()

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
                and isinstance(self, Reduce)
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
            not self.skips_masked or (isinstance(self, Reduce) and self.mask()),
            "skip_masked needs a reduction whose result reaches only one arm of a loop.select",
        )
        require(not (self.is_manual and enclosing), "only an outermost loop can be manual")
        require(
            (not enclosing and prod(self.steps) == 1) or not private_buffers(self),
            "a private buffer needs an outermost loop without unroll or lanes",
        )

    def _check_body(self) -> None:
        for op in self.body.ops:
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


class Parallel(Loop):
    """Points that may run in any order. An outermost one is a kernel.

    No point may store to an element that another point loads or stores.
    """

    name = "loop.parallel"
    traits = traits_def(NoTerminator())

    def check(self) -> None:
        super().check()
        for store, other in conflicting_pairs(self, self):
            # Only the data can tell whether computed stores meet, as in a permutation they do not.
            if isinstance(other, Store) and (store.is_computed or other.is_computed):
                continue
            ours, theirs = store.footprint(), other.footprint()
            axes, shared = [(v, v) for v in self.variables], indices_outside(self, store, other)
            for sizes in sample_sizes([*ours.numbers(), *theirs.numbers()]):
                if collide(ours.at(sizes), theirs.at(sizes), axes, shared):
                    raise VerifyException(_race_message(store, other, sizes))


def _race_message(store: "Access", other: "Access", sizes: dict[str, int]) -> str:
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

    def check_schedule(self) -> None:
        super().check_schedule()
        require(max(self.steps, default=1) == 1, "loop.for runs one point at a time")


class Mask(NamedTuple):
    condition: SSAValue
    keeps: bool
    """The value of the condition at the points that need the reduction."""


class Reduce(Loop):
    """`%sum = loop.reduce add (%k) in [32] : f32 { ... loop.yield %term }`, in any order.

    With `skip_masked`, an iteration whose results are all discarded by its mask may skip it.
    """

    name = "loop.reduce"
    result_count = 1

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


class Clamp(Scalar):
    """`loop.clamp %value to 10 : index` is the index from 0 to 9 that is nearest to an i64."""

    name = "loop.clamp"
    arity = 1

    @property
    def extent(self) -> int:
        return next(iter(self.numbers("extent")), 0)

    def check(self) -> None:
        require(
            dtype_of(self.operands[0]) is t.I64 and self.result.type == INDEX,
            "loop.clamp turns an i64 into an index",
        )
        require(not known_at_most(self.extent, 0), "loop.clamp needs a positive extent")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.operands[0])
        printer.print_string(f" to {extent_text(self.extent)}")
        self.print_type(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parse_operand(parser)
        parser.parse_keyword("to")
        extent = Numbers((parse_extent(parser),))
        return cls.of([value], cls.parse_type(parser), extent=extent)


class Subscripted(LoopOp):
    """An op that ends in `[2 * %i + 1, %j]`. Its indices follow its `leading` operands."""

    arity = None
    leading = 0

    @classmethod
    def at(
        cls,
        operands: Sequence[SSAValue],
        subscripts: Sequence[Linear],
        type: Attribute | None = None,
    ) -> Self:
        op = cls.of(operands, type)
        op.subscripts = subscripts
        return op

    @property
    def subscripts(self) -> Sequence[Linear]:
        rows, width = self.numbers("subscripts"), len(self.operands) - self.leading + 1
        return [self._linear(rows[start : start + width]) for start in range(0, len(rows), width)]

    @subscripts.setter
    def subscripts(self, subscripts: Sequence[Linear]) -> None:
        indices = list(dict.fromkeys(index for row in subscripts for index in row.terms))
        self.operands = [*self.operands[: self.leading], *indices]
        rows = ([*(row[index] for index in indices), row.constant] for row in subscripts)
        self.attributes["subscripts"] = Numbers(tuple(number for row in rows for number in row))

    def _linear(self, row: Sequence[int]) -> Linear:
        terms: dict[SSAValue, int] = {}
        for index, factor in zip(self.operands[self.leading :], row):
            terms[index] = terms.get(index, 0) + factor
        return Linear(terms, row[len(self.operands) - self.leading])

    def check(self) -> None:
        require(len(self.operands) >= self.leading, f"{self.name} lacks an operand")
        for index in self.operands[self.leading :]:
            extent_of(index)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands[: self.leading][::-1], printer.print_operand)
        # Only the printer knows the names, so the text has each index's position between bars.
        indices = [*self.operands]
        rows = (row.text(lambda x: f"|{indices.index(x)}|", extent_text) for row in self.subscripts)
        for at, part in enumerate(f"[{', '.join(rows)}]".split("|")):
            if at % 2:
                printer.print_operand(indices[int(part)])
            else:
                printer.print_string(part)
        self.print_type(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def term() -> Linear:
            factor = parser.parse_optional_integer()
            if factor is None and (factor := parse_optional_factor(parser)) is None:
                return Linear.of(parse_operand(parser))
            if parser.parse_optional_punctuation("*"):
                return Linear({parse_operand(parser): factor})
            return Linear(constant=factor)

        def subscript() -> Linear:
            total = term() * -1 if parser.parse_optional_punctuation("-") else term()
            while True:
                if parser.parse_optional_punctuation("+"):
                    total += term()
                elif parser.parse_optional_punctuation("-"):
                    total += term() * -1
                else:
                    return total

        operands: list[SSAValue] = []
        for position in range(cls.leading):
            if position:
                parser.parse_punctuation(",")
            operands.insert(0, parse_operand(parser))
        subscripts = parser.parse_comma_separated_list(Parser.Delimiter.SQUARE, subscript)
        return cls.at(operands, subscripts, cls.parse_type(parser))


class Index(Subscripted):
    """`loop.index [4 * %i + %j] : i64` is an index as a number."""

    name = "loop.index"
    result_count = 1

    def check(self) -> None:
        super().check()
        require(
            len(self.subscripts) == 1 and dtype_of(self.result) is t.I64, "loop.index gives one i64"
        )


@lru_cache(maxsize=4096)
def _flattened(rows: tuple[int, ...], width: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sum(map(mul, rows[column::width], strides_of(shape))) for column in range(width))


class Access(Subscripted):
    @property
    def buffer(self) -> SSAValue:
        return self.operands[0]

    @property
    def is_computed(self) -> bool:
        """Whether a subscript depends on data."""
        return any(isinstance(index.owner, Clamp) for index in self.operands[self.leading :])

    @property
    def offset(self) -> Linear:
        """The position in the buffer, in elements."""
        width = len(self.operands) - self.leading + 1
        return self._linear(
            _flattened(self.numbers("subscripts"), width, spec_of(self.buffer.type).shape)
        )

    def footprint(self) -> Footprint:
        parent = self.parent_op()
        loops = (parent, *parent.enclosing()) if isinstance(parent, Loop) else ()
        indices = [*(v for loop in loops for v in loop.variables), *self.operands[self.leading :]]
        return Footprint(self.offset, {index: extent_of(index) for index in indices})

    def check(self) -> None:
        super().check()
        shape, dtype = buffer_spec(self.buffer)
        element = self.results[0] if self.results else self.operands[1]
        require(
            dtype_of(element) is dtype, f"{self.name} of {element.type} on a buffer of {dtype.mlir}"
        )
        require(len(self.subscripts) == len(shape), f"{self.name} needs {len(shape)} subscript(s)")
        parent = self.parent_op()
        loops = (parent, *parent.enclosing()) if isinstance(parent, Loop) else ()
        if any(0 in loop.extents for loop in loops):
            return
        for axis, (subscript, extent) in enumerate(zip(self.subscripts, shape)):
            least, greatest = subscript.bounds(extent_of)
            require(
                proved_at_most(0, least) and proved_at_most(greatest + 1, extent),
                f"subscript {axis} runs from {least} to {greatest}, outside an extent of {extent}",
            )


class Load(Access):
    """`%x = loop.load %buffer[%i, %j] : f32`. Outside a nest it reads the condition of `scf`."""

    name = "loop.load"
    leading = 1
    result_count = 1


class Store(Access):
    """`loop.store %x, %buffer[%i, %j]`"""

    name = "loop.store"
    leading = 2

    def check(self) -> None:
        super().check()
        require(isinstance(self.parent_op(), Loop), "loop.store must be inside loop.parallel")


class Prefetch(Subscripted):
    """`loop.prefetch %buffer[64 * %k + 512] level 1` hints that an element will be needed soon.

    The subscript is an offset in elements, and may lie outside the buffer, since a prefetch cannot
    fault. With two subscripts, `[start, progress] shift 2` means `start + (progress >> 2)`.
    An iteration fetches once, for its first point. With `lines` it fetches from there on one
    element for each of its lanes, by cache lines. With `lanes` it fetches the element of each lane
    at its last unrolled point.
    """

    name = "loop.prefetch"
    leading = 1

    @classmethod
    def into(
        cls,
        level: int,
        buffer: SSAValue,
        subscripts: Sequence[Linear],
        shift: int = 0,
        cover: str = "point",
    ) -> Self:
        op = cls.at([buffer], subscripts)
        op.attributes.update(_prefetch_options(level, shift, cover))
        return op

    @property
    def buffer(self) -> SSAValue:
        return self.operands[0]

    @property
    def level(self) -> int:
        return next(iter(self.numbers("level")), 0)

    @property
    def shift(self) -> int:
        return next(iter(self.numbers("shift")), 0)

    @property
    def cover(self) -> str:
        return self.string("cover")

    def check(self) -> None:
        super().check()
        buffer_spec(self.buffer)
        parent, count = self.parent_op(), len(self.subscripts)
        require(isinstance(parent, Loop), "loop.prefetch must be inside loop.parallel")
        assert isinstance(parent, Loop)
        require(
            all(isinstance(index, BlockArgument) for index in self.operands[1:]),
            "loop.prefetch takes only loop variables as indices",
        )
        require(self.level in (1, 2), "loop.prefetch fetches into level 1 or 2")
        require(
            (count == 1 and not self.shift) or (count == 2 and 0 <= self.shift < 64),
            "loop.prefetch takes one subscript, or two and a shift from 0 to 63",
        )
        require(
            self.cover == "point"
            or (self.cover in ("lines", "lanes") and count == 1 and parent.lanes > 1),
            "a prefetch of lines or lanes takes one subscript, directly in a loop with lanes",
        )

    def print(self, printer: Printer) -> None:
        super().print(printer)
        if self.shift:
            printer.print_string(f" shift {self.shift}")
        printer.print_string(f" level {self.level}")
        if self.cover != "point":
            printer.print_string(f" {self.cover}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        place = super().parse(parser)
        shift = parser.parse_integer() if parser.parse_optional_keyword("shift") else 0
        parser.parse_keyword("level")
        level = parser.parse_integer()
        cover = parser.parse_optional_keyword("lines") or parser.parse_optional_keyword("lanes")
        place.attributes.update(_prefetch_options(level, shift, cover or "point"))
        return place


def _prefetch_options(level: int, shift: int, cover: str) -> dict[str, Attribute]:
    return {"level": Numbers((level,)), "shift": Numbers((shift,)), "cover": StringAttr(cover)}


def loops(root: Operation) -> list[Loop]:
    """The loops in `root`, itself included, with each one before those inside it."""
    found = [root] if isinstance(root, Loop) else []
    for block in (block for region in root.regions for block in region.blocks):
        found += [inner for op in block.ops if op.regions for inner in loops(op)]
    return found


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


def private_buffers(kernel: Loop) -> list[Alloc]:
    return [op for op in kernel.body.ops if isinstance(op, Alloc)]


def accesses(root: Operation) -> list[Access]:
    return [op for op in root.walk() if isinstance(op, Access)]


def conflicting_pairs(first: Loop, second: Loop) -> Iterator[tuple[Access, Access]]:
    """An access of each loop to one buffer that is not private, where at least one is a store.

    Within one loop the store comes first, and its pairs with loads come before those with stores.
    """
    private = {op.result for op in private_buffers(first)}
    by_storage: dict[SSAValue, list[Access]] = {}
    for access in sorted(accesses(second), key=lambda op: isinstance(op, Store)):
        by_storage.setdefault(storage_of(access.buffer), []).append(access)
    for ours in accesses(first):
        if (storage := storage_of(ours.buffer)) not in private:
            for theirs in by_storage.get(storage, ()):
                if isinstance(ours, Store) or (isinstance(theirs, Store) and first is not second):
                    yield ours, theirs


def indices_outside(op: Loop, *inside: Access) -> set[SSAValue]:
    """The indices that have one value for all the points of `op`."""
    used = (index for access in inside for index in access.operands[access.leading :])
    clamped = {x for x in used if isinstance(x.owner, Clamp) and not op.is_ancestor(x.owner)}
    return clamped.union(*(outer.variables for outer in op.enclosing()))
