"""`loop-hoist`"""

from collections import defaultdict
from collections.abc import Callable, Set
from functools import cache

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.loop.effects import effects_of, statement_of, users
from msir.dialects.signature import (
    Slot,
    callers,
    functions,
    is_leaf,
    marks,
    signature_of,
    updated_weights,
    weight_name,
)
from msir.dialects.symbolic import Origin
from msir.dialects.symbols import symbols_in, symbols_of
from msir.lowering.ge_passes.inline import is_private
from msir.lowering.loop_passes.restructure import discard, insert_before, statements_of
from msir.lowering.targets.preparation import prepared_buffers


class Hoist(ModulePass):
    """Hoist loop-invariant kernels out of `scf.while`, and kernels on weights alone into `loop.once`.

    Expects buffers without a memory plan. Leaves each such kernel and its buffers ahead of the loop,
    or at the start of the function:

        loop.parallel (%i) in [64] { ... loop.load %weight[%i] ... loop.store %e, %t[%i] }

    becomes

        loop.once {
          loop.parallel (%i) in [64] { ... loop.load %weight[%i] ... loop.store %e, %t[%i] }
        }
    """

    name = "loop-hoist"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for repeated in [x for x in loop.outside_nests(op) if isinstance(x, scf.WhileOp)][::-1]:
            _out_of_loop(repeated)
        env = symbols_of(op)
        for function in functions(op):
            _into_once(function, {*env.facts.symbols} if env else set())


class HoistFromCalls(ModulePass):
    """Hoist the kernels on a layer's weights alone to its callers, and on from there.

    Each call has other weights, and so needs packs of its own. Expects `loop-outline`'s functions
    without a memory plan. Leaves no `loop.once` in them:

        func.call @layer.1(%x, %w, %y)

    becomes

        loop.once { loop.parallel ... loop.load %w ... loop.store %e, %panels ... }
        func.call @layer.1(%panels, %x, %w, %y)
    """

    name = "loop-hoist-from-calls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        called = {
            function: calls
            for function, calls in callers(op).items()
            if is_private(function) and is_leaf(function) and loop.steady_weights(function)
        }
        env = symbols_of(op)
        for function, calls in called.items():
            _into_once(function, {*env.named(Origin.DATA)} if env else set())
            for once in [inner for inner in function.body.ops if isinstance(inner, loop.Once)]:
                _into_callers(once, function, calls)
        if called:
            Hoist().apply(ctx, op)


def _into_callers(once: loop.Once, function: func.FuncOp, calls: list[func.CallOp]) -> None:
    block = function.body.block
    used = dict.fromkeys(x for op in once.walk() for x in op.operands)
    needed = {*used, *map(loop.storage_of, used)}
    declarations = [op for op in block.ops if op.results and op.results[0] in needed]
    kept = prepared_buffers(once)
    packs = [op.results[0] for op in declarations if op.results[0] in kept]
    for call in calls:
        values = dict[SSAValue, SSAValue](zip(block.args, call.operands))
        assert call.parent is not None
        for op in (*declarations, *once.body.ops):
            call.parent.insert_op_before(op.clone(values), call)
        call.operands = [*map(values.__getitem__, packs), *call.operands]
    arguments, results = signature_of(function)
    block.erase_op(once)
    for pack in reversed(packs):
        pack.replace_all_uses_with(block.insert_arg(pack.type, 0))
    for op in reversed(declarations):
        discard(op.results[0])
    function.update_function_type()
    function.arg_attrs = marks(
        [Slot(spec_of(x.type)) for x in block.args[: len(packs) + len(arguments)]], results
    )


def invariant_buffers(block: Block) -> Callable[[SSAValue], bool]:
    """`is_invariant` for the kernels of `block`, and for many buffers."""
    parent = block.parent_op()
    if isinstance(parent, scf.WhileOp):
        written = effects_of(parent).writes
        return lambda storage: storage not in written
    if not isinstance(parent, func.FuncOp):
        return lambda _: False
    known = loop.steady_weights(parent).union(
        *(effects_of(op).writes for op in block.ops if isinstance(op, loop.Once))
    )
    return lambda storage: storage in known or isinstance(storage.owner, loop.Data)


def is_invariant(buffer: SSAValue, kernel: Operation) -> bool:
    """Whether `buffer` is invariant at `kernel`, so that this pass would hoist a copy of it."""
    storage, parent = loop.storage_of(buffer), kernel.parent_op()
    if isinstance(parent, func.FuncOp) and isinstance(storage, BlockArgument):
        return (name := weight_name(storage)) is not None and name not in updated_weights(parent)
    writers = [statement_of(op) for op in users(storage) if storage in effects_of(op).writes]
    if isinstance(parent, scf.WhileOp):
        return not any(map(parent.is_ancestor, writers))
    return (
        isinstance(parent, func.FuncOp)
        and isinstance(storage.owner, loop.Alloc | loop.Data)
        and all(isinstance(writer.parent_op(), loop.Once) for writer in writers)
    )


def _invariant_kernels(
    block: Block, is_constant: Callable[[SSAValue], bool], varying: Set[str]
) -> list[Operation]:
    """The kernels of `block` that fill its own buffers from invariant ones, before any is read.

    They use none of the `varying` symbols.
    """
    effects = {op: effects_of(op) for op in statements_of(block)}
    writers: dict[SSAValue, list[Operation]] = defaultdict(list)
    read, overwritten = set[SSAValue](), set[SSAValue]()
    for op, (reads, writes) in effects.items():
        overwritten |= writes & (read | reads)
        read |= reads
        for buffer in writes:
            writers[buffer].append(op)
    invariant = {
        b for b in writers if isinstance(b.owner, loop.Alloc) and b.owner.parent is block
    } - overwritten
    is_fixed = cache(lambda op: not (varying and varying & symbols_in(op)))
    known = {op for op in effects if isinstance(op, loop.Once)}
    while True:
        before = len(invariant)
        for op, (reads, writes) in effects.items():
            has_invariant_inputs = all(
                b in invariant if b in writers else isinstance(b.owner, loop.Data) or is_constant(b)
                for b in reads
            )
            if op not in known and not (
                isinstance(op, loop.Parallel)
                and has_invariant_inputs
                and writes <= invariant
                and is_fixed(op)
            ):
                invariant -= writes
        if len(invariant) == before:
            return [
                op
                for op, (_, writes) in effects.items()
                if op not in known and writes and writes <= invariant
            ]


def _lift_buffers(kernel: Operation, anchor: Operation) -> None:
    """Define the buffers of `kernel` in front of `anchor`, if they stand beside the kernel."""

    def lift(buffer: SSAValue) -> None:
        owner = buffer.owner
        if isinstance(owner, Operation) and owner.parent is kernel.parent and owner not in lifted:
            lifted.add(owner)
            for source in owner.operands:
                lift(source)
            location = owner.location
            owner.detach()
            insert_before(anchor, owner).location = location

    lifted: set[Operation] = set()
    for op in kernel.walk():
        if isinstance(op, loop.Access | loop.Prefetch):
            lift(op.buffer)


def _out_of_loop(repeated: scf.WhileOp) -> None:
    written = effects_of(repeated).writes

    def outside(buffer: SSAValue) -> bool:
        return buffer not in written and not (
            isinstance(buffer.owner, Operation) and repeated.is_ancestor(buffer.owner)
        )

    bound = {op.symbol for op in repeated.walk() if isinstance(op, loop.Bind)}
    for region in repeated.regions:
        for kernel in _invariant_kernels(region.block, outside, bound):
            _lift_buffers(kernel, repeated)
            location = kernel.location
            kernel.detach()
            insert_before(repeated, kernel).location = location


def _into_once(function: func.FuncOp, symbols: Set[str]) -> None:
    block, weights = function.body.block, loop.steady_weights(function)
    if not weights or not (kernels := _invariant_kernels(block, weights.__contains__, symbols)):
        return
    once = next((op for op in block.ops if isinstance(op, loop.Once)), None)
    if once is None:
        once = loop.Once.create(regions=[Region(Block())], location=function.location)
    else:
        block.detach_op(once)
    declarations = [
        block.detach_op(op)
        for op in list(block.ops)
        if isinstance(op, loop.Alloc | loop.View | loop.Data)
    ]
    assert block.first_op is not None
    block.insert_ops_before([*declarations, once], block.first_op)
    once.body.add_ops([block.detach_op(kernel) for kernel in kernels])
