"""Ops on whole buffers, which stand between the nests."""

from collections.abc import Sequence
from string import Formatter
from typing import Any, Self

from xdsl.dialects.builtin import IntegerAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Array, Spec, spec_of, spec_of_array
from msir.dialects.literals import array_of, dense_text
from msir.dialects.loop.syntax import LoopOp, buffer_spec, require
from msir.dialects.names import suggest_name
from msir.dialects.operands import parse_operand
from msir.dialects.signature import signature_of
from msir.dialects.symbolic import Dim, extent, is_bound_by_data, proved_at_most, upper_bound
from msir.dialects.symbolic.syntax import ExtentAttr

__all__ = [
    "Alloc",
    "Assert",
    "Bind",
    "Copy",
    "Data",
    "Message",
    "Once",
    "Pop",
    "Print",
    "Push",
    "Scan",
    "Scatter",
    "Sort",
    "View",
    "steady_weights",
    "storage_of",
]

_HANDLE = Spec((), t.I64)
_FLAG = Spec((), t.BOOL)
_COMBINES = ("add", "mul", "max", "min")


class Alloc(LoopOp):
    """A buffer with undefined contents. Memory planning gives it an `offset` in the arena.

    Directly inside a kernel it is private to an iteration, and its offset is in the scratch memory
    of the thread that runs the iteration. Where sizes are symbolic, the offsets fix only the order
    of the buffers, and each call computes their places.
    """

    name = "loop.alloc"
    result_count = 1

    @property
    def offset(self) -> int | None:
        offset = self.attributes.get("offset")
        return offset.value.data if isinstance(offset, IntegerAttr) else None

    @property
    def planned_bytes(self) -> int:
        """Its size with each extent from data at its upper bound."""
        shape, dtype = spec_of(self.result.type)
        return Spec(tuple(map(upper_bound, shape)), dtype).nbytes

    @property
    def is_private(self) -> bool:
        parent = self.parent_op()
        return parent is not None and parent.name == "loop.parallel"

    def check(self) -> None:
        buffer_spec(self.result)
        offset = self.offset or 0
        require(
            offset >= 0 and offset % 8 == 0, "an offset must be a multiple of 8, and not negative"
        )


class Data(LoopOp):
    """A buffer that holds the constant `value`."""

    name = "loop.data"
    result_count = 1

    @property
    def value(self) -> Array:
        return array_of(self.attributes["value"])

    def print(self, printer: Printer) -> None:
        value: Any = self.attributes["value"]
        printer.print_string(f" {{value = {dense_text(value)}}}")
        self.print_type(printer)

    def check(self) -> None:
        require(
            "value" in self.attributes and spec_of_array(self.value) == buffer_spec(self.result),
            "loop.data needs a value of its result's shape and dtype",
        )


class View(LoopOp):
    """The memory of a buffer, under another shape."""

    name = "loop.view"
    arity = 1
    result_count = 1

    @classmethod
    def of(
        cls,
        operands: Sequence[SSAValue] = (),
        type: Attribute | None = None,
        **attributes: Attribute,
    ) -> Self:
        view = super().of(operands, type, **attributes)
        for result, source in zip(view.results, operands):
            suggest_name(result, source.name_hint and f"{source.name_hint}.view")
        return view

    def check(self) -> None:
        source, view = buffer_spec(self.operands[0]), buffer_spec(self.result)
        require(
            (source.size, source.dtype) == (view.size, view.dtype),
            "loop.view keeps the size and the dtype",
        )


def storage_of(buffer: SSAValue) -> SSAValue:
    """The buffer whose memory a view shows."""
    owner = buffer.owner
    return storage_of(owner.operands[0]) if isinstance(owner, View) else buffer


class Copy(LoopOp):
    """`loop.copy %source, %target`"""

    name = "loop.copy"
    arity = 2

    def check(self) -> None:
        source, target = map(buffer_spec, self.operands)
        require(source == target, "loop.copy takes buffers of one type")


class Bind(LoopOp):
    """`loop.bind %count {extent = #ge.extent<n>}`, with the meaning of `ge.BindExtent`.

    A buffer whose shape has such a symbol is planned at the symbol's upper bound.
    """

    name = "loop.bind"
    arity = 1

    @property
    def extent(self) -> Dim:
        attribute = self.attributes.get("extent")
        value = attribute.data.values[0] if isinstance(attribute, ExtentAttr) else 0
        require(is_bound_by_data(value), "loop.bind needs a symbol that comes from data")
        assert isinstance(value, Dim)
        return value

    @property
    def symbol(self) -> str:
        return self.extent.polynomial.symbols()[0]

    @property
    def limits(self) -> tuple[int, int]:
        env = self.extent.env
        entry = env.facts.symbols[self.symbol]
        assert entry.greatest is not None
        return entry.least, extent(entry.greatest, env)

    def check(self) -> None:
        require(
            buffer_spec(self.operands[0]) == _HANDLE and self.symbol,
            "loop.bind takes a memref<i64>",
        )


class Scatter(LoopOp):
    """`loop.scatter %updates, %rows, %target {combine = "add"}`

    In order, row `n` of the updates is combined with row `rows[n]` of the target by add, mul, max
    or min, or with "set" replaces it. Row numbers are clamped into the target, or with `wrap` are
    taken modulo its rows. The three buffers may share a leading axis of independent items.
    """

    name = "loop.scatter"
    arity = 3

    @property
    def wraps(self) -> bool:
        return bool(self.attributes.get("wrap"))

    def check(self) -> None:
        updates, rows, target = map(buffer_spec, self.operands)
        require(
            self.string("combine") in ("set", *_COMBINES),
            "loop.scatter combines by set, add, mul, max or min",
        )
        require(
            updates.ndim in (2, 3)
            and target.ndim == updates.ndim
            and rows.shape == updates.shape[:-1]
            and rows.dtype in t.INDEX
            and target.size
            and target == updates.reshaped((*rows.shape[:-1], target.shape[-2], updates.shape[-1])),
            "loop.scatter takes updates [n, m], i32 or i64 rows [n], "
            "and a target [r, m] that is not empty",
        )


class Scan(LoopOp):
    """`loop.scan %source, %target {combine = "add"}` accumulates along the middle of three axes.

    With one buffer it works in place, and with `reverse` it starts from the end.
    """

    name = "loop.scan"
    arity = None

    @property
    def reverse(self) -> bool:
        return bool(self.attributes.get("reverse"))

    @property
    def accumulator(self) -> t.DType:
        """Narrow floats are added and multiplied in float64, so that a long scan does not drift."""
        dtype = spec_of(self.operands[0].type).dtype
        return t.F64 if dtype.is_float and self.string("combine") in ("add", "mul") else dtype

    def check(self) -> None:
        specs = [*map(buffer_spec, self.operands)]
        require(
            len(specs) in (1, 2) and specs[0] == specs[-1] and specs[0].ndim == 3,
            "loop.scan takes a buffer of rank 3, or two of one type",
        )
        require(self.string("combine") in _COMBINES, "loop.scan combines by add, mul, max or min")


class Sort(LoopOp):
    """`loop.sort %keys, %order {descending}`, with the meaning of `ge.TopKOrder`.

    The last extent of `order` says how many positions of each row are wanted.
    """

    name = "loop.sort"
    arity = 2

    @property
    def descending(self) -> bool:
        return bool(self.attributes.get("descending"))

    def check(self) -> None:
        keys, order = map(buffer_spec, self.operands)
        require(
            keys.ndim
            and keys.dtype.kind != "complex"
            and order.ndim
            and order == Spec((*keys.shape[:-1], order.shape[-1]), t.I64)
            and proved_at_most(order.shape[-1], keys.shape[-1]),
            "loop.sort takes rows of real keys, and as many rows of an i64 order that are no longer",
        )


class Push(LoopOp):
    """`loop.push %stack, %item, %pushed`. A stack is an i64 handle, and 0 is the empty one."""

    name = "loop.push"
    arity = 3

    def check(self) -> None:
        stack, _, pushed = map(buffer_spec, self.operands)
        require(stack == pushed == _HANDLE, "a stack is a memref<i64>")


class Pop(LoopOp):
    """`loop.pop %stack, %rest, %top, %found`, with the meaning of `ge.StackPop`."""

    name = "loop.pop"
    arity = 4

    def check(self) -> None:
        stack, rest, _, found = map(buffer_spec, self.operands)
        require(
            stack == rest == _HANDLE and found == _FLAG,
            "a stack is a memref<i64>, and a flag a memref<i1>",
        )


class Message(LoopOp):
    """An op that renders `format` over some buffers, as `ge.Print` does."""

    arity = None
    skipped = 0

    @property
    def values(self) -> list[SSAValue]:
        return list(self.operands[self.skipped :])

    def check(self) -> None:
        names = [str(position) for position, _ in enumerate(map(buffer_spec, self.values))]
        for _, field, _, _ in Formatter().parse(self.string("format")):
            require(
                field is None or field in names, f"the format has a field '{field}' without a value"
            )


class Print(Message):
    """`loop.print %value {format = "..."}` has the host print its buffers, as `ge.Print` does."""

    name = "loop.print"

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments for Python's `print`."""
        ending = {"end": self.string("end")} if "end" in self.attributes else {}
        return ending | ({"flush": True} if self.attributes.get("flush") else {})

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operands(self.operands)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parser.parse_comma_separated_list(
            Parser.Delimiter.PAREN, lambda: parse_operand(parser)
        )
        return cls.of(operands, None, **parser.parse_optional_attr_dict())


class Assert(Message):
    """`loop.assert %condition, %value {error = "IndexError", format = "..."}`"""

    name = "loop.assert"
    skipped = 1

    def check(self) -> None:
        super().check()
        self.string("error")
        require(
            self.operands and buffer_spec(self.operands[0]) == _FLAG,
            "loop.assert tests a memref<i1>",
        )


class Once(LoopOp):
    """`loop.once { ... }` may be skipped while the weights are the arrays that it last ran on.

    It stands directly in the entry function. The buffers that it writes keep their contents from
    call to call, so nothing else may write them.
    """

    name = "loop.once"
    traits = traits_def(NoTerminator())
    region_count = 1

    @property
    def body(self) -> Block:
        return self.regions[0].block

    def check(self) -> None:
        require(
            isinstance(self.parent_op(), FuncOp) and not self.body.args,
            "loop.once stands directly in a function",
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_region(self.regions[0], print_empty_block=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(regions=[parser.parse_region()])


def steady_weights(function: FuncOp) -> set[SSAValue]:
    """The invariant weights: those that `function` does not update."""
    arguments, results = signature_of(function)
    updated = {slot.weight for slot in results}
    return {
        value
        for value, slot in zip(function.args, arguments)
        if slot.weight is not None and slot.weight not in updated
    }
