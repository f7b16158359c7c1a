"""`loop-form-streams`"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.dialects.loop.effects import effects_of
from msir.dialects.signature import functions
from msir.lowering.loop_passes.costs import work
from msir.lowering.loop_passes.restructure import insert_before, kernel_blocks, statements_of

_MOST_KERNELS = 128
"""This bounds the search, and the buffers that have to live at once."""

Streams = list[list[Operation]]


@dataclass(frozen=True)
class FormStreams(ModulePass):
    """Run branches of unshared kernels side by side, if that takes `least_work` off the longest path.

    A kernel that threads share fills the pool alone, and gains nothing by company.
    """

    name = "loop-form-streams"

    least_work: int = 300_000

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            # The table of streams lies in the frame, and would lessen how deep calls can nest.
            if not any(isinstance(inner, func.CallOp) for inner in function.walk()):
                self._form(function)

    def _form(self, function: func.FuncOp) -> None:
        for block in kernel_blocks(function):
            if not isinstance(block.parent_op(), loop.Once | loop.Streams):
                for streams, last in list(_branches(statements_of(block))):
                    sizes = [sum(map(work, stream)) for stream in streams]
                    if len(sizes) > 1 and sum(sizes) - max(sizes) >= self.least_work:
                        _gather(streams, last)


def _branches(statements: Sequence[Operation]) -> Iterator[tuple[Streams, Operation]]:
    """Sets of streams, each with the kernel down to which all of it can move."""
    effects = {op: effects_of(op) for op in statements}
    streams: Streams = []
    last = None
    for op in statements:
        awaited = {
            number: position + 1
            for number, stream in enumerate(streams)
            for position, earlier in enumerate(stream)
            if effects[op].conflicts(effects[earlier])
        }
        is_unshared = isinstance(op, loop.Parallel) and not op.threads
        if last and (len(awaited) > is_unshared or sum(map(len, streams)) == _MOST_KERNELS):
            yield streams, last
            streams, awaited, last = [], {}, None
        if is_unshared:
            _place(op, streams, awaited)
            last = op
    if last:
        yield streams, last


def _place(kernel: Operation, streams: Streams, awaited: dict[int, int]) -> None:
    """`awaited` gives, for at most one stream, how many of its kernels `kernel` must follow."""
    for number, count in awaited.items():
        if count == len(streams[number]):
            return streams[number].append(kernel)
        # This is a fork. What both sides wait for stays where it is, ahead of all the streams.
        del streams[number][:count]
    streams.append([kernel])


def _gather(streams: Streams, last: Operation) -> None:
    group = insert_before(last, loop.Streams.create(regions=[Region(Block()) for _ in streams]))
    for region, stream in zip(group.regions, streams):
        for kernel in stream:
            kernel.detach()
            region.block.add_op(kernel)
