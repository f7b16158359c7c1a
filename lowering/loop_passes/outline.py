"""`loop-outline`"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.loop.effects import effects_of
from msir.dialects.loop.structure import Structures
from msir.dialects.signature import Slot, entry_function, functions, marks, unused_name
from msir.dialects.symbolic import ceil_div, estimate
from msir.lowering.loop_passes.hoist import invariant_buffers
from msir.lowering.loop_passes.restructure import discard, insert_before, statements_of
from msir.lowering.loop_passes.target_pass import TargetPass
from msir.lowering.repeats import Run, tandem_repeats
from msir.lowering.targets.target import Fusion, Target


@dataclass(frozen=True)
class Outline(TargetPass):
    """Replace the layers of a stack by calls of one function, which is then compiled once.

    A layer is a sequence of statements that repeats at once, on other buffers. A stack must repeat
    `least` statements. Operators are fused and layouts are chosen by now, so the kernels stay as they
    are. Expects buffers without a memory plan. Leaves a private function that owns the layer's
    temporaries, and whose invariant arguments are marked as weights:

        loop.parallel ... loop.load %x ... loop.load %w0 ... loop.store %h
        loop.parallel ... loop.load %h ... loop.load %w1 ... loop.store %y

    becomes

        func.call @layer.1(%x, %w0, %h)
        func.call @layer.1(%h, %w1, %y)
    """

    name = "loop-outline"

    least: int = Fusion.least_outlined

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if functions(op):
            self._outline_in(entry_function(op).body.block, op)

    def _outline_in(self, block: Block, module: ModuleOp) -> None:
        if len(statements_of(block)) > self.least:
            statements = _statements(block)
            users: dict[SSAValue, list[int]] = defaultdict(list)
            for at, statement in enumerate(statements):
                for buffer in statement.buffers:
                    users[buffer].append(at)
            for run in tandem_repeats([x.kind for x in statements], max(self.least, 1)):
                for layers in _alike(
                    statements, _layers(statements, run, self.target), self.target
                ):
                    _outline(statements, layers, users, module)
        for op in block.ops:
            for region in op.regions if isinstance(op, scf.IfOp | scf.WhileOp) else ():
                for inner in region.blocks:
                    self._outline_in(inner, module)


class _Statement(NamedTuple):
    ops: list[Operation]
    """One op, after the load of its flag if it is a branch."""
    kind: int
    """Equal for statements that differ only in which buffers they use."""
    inputs: list[SSAValue]
    buffers: list[SSAValue]
    """The storage of each input."""
    invariant: list[bool]


def _statements(block: Block) -> list[_Statement]:
    structures, is_invariant = Structures(), invariant_buffers(block)
    found, ops = list[_Statement](), list[Operation]()
    for op in statements_of(block):
        ops.append(op)
        if op.results and op.results[0].get_user_of_unique_use() is op.next_op:
            continue
        number, inputs = structures.of(ops) if _can_move(op) else (None, [*_used(op)])
        buffers = [*map(loop.storage_of, inputs)]
        invariant = [*map(is_invariant, buffers)]
        if number is None or not all(isinstance(x.type, MemRefType) for x in inputs):
            kind = -1 - len(found)
        else:
            kind = structures.number((number, *invariant, *(spec_of(x.type) for x in buffers)))
        found.append(_Statement(ops, kind, inputs, buffers, invariant))
        ops = []
    return found


def _can_move(op: Operation) -> bool:
    """A function gives no values, binds no symbols, and has its frame on its caller's arena."""
    fixed = (loop.Once, loop.Bind, func.CallOp)
    return isinstance(op, loop.Parallel) or not (
        op.results or op.next_op is None or any(isinstance(inner, fixed) for inner in op.walk())
    )


def _used(op: Operation) -> Iterator[SSAValue]:
    return (x for inner in op.walk() for x in inner.operands if isinstance(x.type, MemRefType))


def _layers(statements: Sequence[_Statement], run: Run, target: Target) -> list[range]:
    """Cut the run where the least data passes between nearby kernels, which could have been fused."""
    period, latest = run.period, dict[SSAValue, int]()
    # Each entry is by how much a cut before a statement costs more than one before its predecessor.
    steps = [0] * (2 * period + 1)
    for at, statement in enumerate(statements[run.start : run.start + 2 * period]):
        for buffer, is_invariant in zip(statement.buffers, statement.invariant):
            if not is_invariant and (before := latest.get(buffer, at)) < at:
                cost = estimate(spec_of(buffer.type).nbytes) // (at - before)
                steps[before + 1] += cost
                steps[at + 1] -= cost
            latest[buffer] = at
    costs = [*accumulate(steps)]
    cost, shift = min((max(costs[cut], costs[cut + period]), cut) for cut in range(period))
    if cost > target.l2_bytes:
        # `loop-fuse-blocks` could keep this data in cache, so a function takes several short layers.
        period *= ceil_div(target.fusion.longest_chain // 2, period)
    starts = range(run.start + shift, run.stop - period + 1, period)
    return [range(at, at + period) for at in starts]


def _buffers(statements: Sequence[_Statement], layer: range) -> list[SSAValue]:
    return [buffer for at in layer for buffer in statements[at].buffers]


def _alike(
    statements: Sequence[_Statement], layers: Sequence[range], target: Target
) -> list[list[range]]:
    """The groups of layers whose statements pass buffers to each other in the same way."""
    if len(layers) < 2 or _are_concurrent(statements, layers[0], layers[1], target):
        return []
    groups: dict[Hashable, list[range]] = defaultdict(list)
    for layer in layers:
        numbers: dict[SSAValue, int] = {}
        wiring = [numbers.setdefault(x, len(numbers)) for x in _buffers(statements, layer)]
        groups[tuple(wiring)].append(layer)
    return [group for group in groups.values() if len(group) > 1]


def _are_concurrent(
    statements: Sequence[_Statement], first: range, second: range, target: Target
) -> bool:
    """Whether the layers are independent and serial, so that streams could run them at once."""
    ours, theirs = ([op for at in layer for op in statements[at].ops] for layer in (first, second))
    written = {buffer for op in ours for buffer in effects_of(op).writes}
    return written.isdisjoint(_buffers(statements, second)) and all(
        target.work(op) < target.threading.least_work for op in theirs
    )


def _outline(
    statements: Sequence[_Statement],
    layers: Sequence[range],
    users: dict[SSAValue, list[int]],
    module: ModuleOp,
) -> None:
    ops = [op for at in layers[0] for op in statements[at].ops]
    block = ops[0].parent

    def is_temporary(buffer: SSAValue, layer: range) -> bool:
        is_local = isinstance(buffer.owner, loop.Alloc) and buffer.owner.parent is block
        return is_local and users[buffer][0] in layer and users[buffer][-1] in layer

    columns = zip(*(dict.fromkeys(_buffers(statements, layer)) for layer in layers))
    passed = [column for column in columns if not all(map(is_temporary, column, layers))]
    written = {buffer for op in ops for buffer in effects_of(op).writes}
    passed.sort(key=lambda column: column[0] in written)
    invariant = {
        buffer
        for at in layers[0]
        for buffer, flag in zip(statements[at].buffers, statements[at].invariant)
        if flag
    }
    name = unused_name(module, "layer")
    function = _function(name, ops, [column[0] for column in passed], written, invariant)
    module.body.block.add_op(function)
    for number, layer in enumerate(layers):
        own = [op for at in layer for op in statements[at].ops]
        insert_before(own[-1], func.CallOp(name, [column[number] for column in passed], []))
        for op in reversed(own):
            op.detach()
            op.erase()
        for at in layer:
            for value in statements[at].inputs:
                discard(value)


def _function(
    name: str,
    ops: Sequence[Operation],
    passed: Sequence[SSAValue],
    written: set[SSAValue],
    invariant: set[SSAValue],
) -> func.FuncOp:
    """A function with copies of `ops`. The `written` buffers come last among those `passed`."""
    body = Block(arg_types=[buffer.type for buffer in passed])
    values = dict[SSAValue, SSAValue](zip(passed, body.args))

    def declare(buffer: SSAValue) -> None:
        owner = buffer.owner
        if buffer not in values and isinstance(owner, Operation) and not op.is_ancestor(owner):
            for source in owner.operands:
                declare(source)
            body.add_op(owner.clone(values))

    for op in ops:
        for buffer in _used(op):
            declare(buffer)
        body.add_op(op.clone(values))
    body.add_op(end := func.ReturnOp())
    slots = [
        Slot(spec_of(buffer.type), str(at) if buffer in invariant else None)
        for at, buffer in enumerate(passed)
    ]
    count = sum(buffer not in written for buffer in passed)
    function = func.FuncOp(
        name,
        (body.arg_types, []),
        Region(body),
        "private",
        arg_attrs=marks(slots[:count], slots[count:]),
    )
    function.location = end.location = ops[0].location
    return function
