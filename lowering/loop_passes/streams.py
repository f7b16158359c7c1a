"""`loop-form-streams`"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region

from msir.dialects import loop
from msir.dialects.loop.effects import BranchEffects, effects_of
from msir.dialects.signature import functions, may_recurse
from msir.lowering.loop_passes.restructure import insert_before, kernel_blocks, statements_of
from msir.lowering.loop_passes.target_pass import TargetPass
from msir.lowering.targets.target import Target, Threading

Streams = list[list[Operation]]


@dataclass(frozen=True)
class FormStreams(TargetPass):
    """Run independent serial kernels concurrently, if that takes `least_work` off the critical path.

    Multithreaded kernels already use every core, so only serial kernels go into streams. Expects
    `loop-thread` to have run. Leaves each branch in a region of `loop.streams`:

        loop.parallel (%i) in [64] { ... loop.store %a, %left[%i] }
        loop.parallel (%i) in [64] { ... loop.store %b, %right[%i] }

    becomes

        loop.streams { loop.parallel ... %left[%i] ... }, { loop.parallel ... %right[%i] ... }
    """

    name = "loop-form-streams"

    least_work: int = Threading.least_stream_work

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = self.target
        for function in functions(op):
            # The table of streams is in the stack frame, and would reduce the depth of recursion.
            if not may_recurse(function):
                self._form(function, target)

    def _form(self, function: func.FuncOp, target: Target) -> None:
        known: BranchEffects = {}
        for block in kernel_blocks(function):
            if not isinstance(block.parent_op(), loop.Once | loop.Streams):
                for streams, last in list(_branches(statements_of(block), target, known)):
                    sizes = [sum(map(target.work, stream)) for stream in streams]
                    if len(sizes) > 1 and sum(sizes) - max(sizes) >= self.least_work:
                        _gather(streams, last)


def _branches(
    statements: Sequence[Operation], target: Target, known: BranchEffects
) -> Iterator[tuple[Streams, Operation]]:
    """Groups of streams, each with its last kernel, to whose position the whole group can move."""
    effects = {op: effects_of(op, known) for op in statements}
    streams: Streams = []
    last = None
    for op in statements:
        awaited = {
            number: position + 1
            for number, stream in enumerate(streams)
            for position, earlier in enumerate(stream)
            if effects[op].conflicts(effects[earlier])
        }
        is_serial = isinstance(op, loop.Parallel) and not op.threads
        is_full = sum(map(len, streams)) == target.threading.most_stream_kernels
        if last and (len(awaited) > is_serial or is_full):
            yield streams, last
            streams, awaited, last = [], {}, None
        if is_serial:
            _place(op, streams, awaited)
            last = op
    if last:
        yield streams, last


def _place(kernel: Operation, streams: Streams, awaited: dict[int, int]) -> None:
    """`awaited` gives, for at most one stream, how many of its kernels `kernel` must follow."""
    for number, count in awaited.items():
        if count == len(streams[number]):
            return streams[number].append(kernel)
        # At a fork, the kernels that both branches depend on stay ahead of all the streams.
        del streams[number][:count]
    streams.append([kernel])


def _gather(streams: Streams, last: Operation) -> None:
    group = insert_before(last, loop.Streams.create(regions=[Region(Block()) for _ in streams]))
    for region, stream in zip(group.regions, streams):
        for kernel in stream:
            kernel.detach()
            region.block.add_op(kernel)
