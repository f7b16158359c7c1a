"""Queries and loop transformations that several passes share."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import Spec, buffer_type, spec_of
from msir.dialects.loop import Linear
from msir.lowering.rewriting import replace

AnyLoop = TypeVar("AnyLoop", bound=loop.Loop)
Op = TypeVar("Op", bound=Operation)


_LOST_ON_REINDEXING = ("extents", "unroll", "tails", "threads", "skip_masked")


def is_scheduled(kernel: Operation) -> bool:
    return (
        isinstance(kernel.parent_op(), loop.Streams)
        or any(op.threads or max(op.steps, default=1) > 1 for op in loop.loops(kernel))
        or is_final(kernel)
    )


def is_final(kernel: Operation) -> bool:
    """Whether `kernel` has a manual schedule, private buffers or hints, which must stay valid."""
    return any(
        op.is_manual
        or op.skips_masked
        or any(isinstance(x, loop.Alloc | loop.Prefetch) for x in op.body.ops)
        for op in loop.loops(kernel)
    )


def kernel_blocks(root: Operation) -> list[Block]:
    return [*dict.fromkeys(kernel.parent for kernel in loop.kernels(root) if kernel.parent)]


def statements_of(block: Block) -> list[Operation]:
    """The ops that do more than name a buffer."""
    return [op for op in block.ops if not isinstance(op, loop.Alloc | loop.View | loop.Data)]


def subscripted(root: Operation) -> list[loop.Subscripted]:
    return [op for op in root.walk() if isinstance(op, loop.Subscripted)]


def inner_loops(op: loop.Loop) -> list[loop.Loop]:
    return [inner for inner in op.body.ops if isinstance(inner, loop.Loop)]


def insert_before(anchor: Operation, op: Op) -> Op:
    assert anchor.parent is not None
    op.location = anchor.location
    anchor.parent.insert_op_before(op, anchor)
    return op


def reindexed(
    op: AnyLoop, extents: Sequence[int], old_index: Callable[[Sequence[Linear]], Sequence[Linear]]
) -> AnyLoop:
    """Replace `op` by a loop over `extents`. `old_index` gives its variables from the new ones."""
    kept = {name: value for name, value in op.attributes.items() if name not in _LOST_ON_REINDEXING}
    new = insert_before(op, op.over(extents, next(iter(op.result_types), None), **kept))
    replacements = dict(
        zip(
            op.variables,
            old_index([Linear.of(variable) for variable in new.variables]),
            strict=True,
        )
    )
    for user in {use.operation for variable in op.variables for use in variable.uses}:
        assert isinstance(user, loop.Subscripted)
        user.subscripts = [subscript.substitute(replacements) for subscript in user.subscripts]
    for inner in list(op.body.ops):
        inner.detach()
        new.body.add_op(inner)
    replace(op, new.results)
    return new


def flatten(access: loop.Access, kernel: Operation) -> None:
    """Make `access` go through a view of rank 1."""
    spec, offset = spec_of(access.buffer.type), access.offset
    if spec.ndim > 1:
        type = buffer_type(Spec((spec.size,), spec.dtype))
        access.operands[0] = insert_before(
            kernel, loop.View.of([loop.storage_of(access.buffer)], type)
        ).result
        access.subscripts = [offset]


def discard(buffer: SSAValue) -> None:
    """Remove a buffer that nothing uses, and then what it was a view of."""
    owner = buffer.owner
    if isinstance(owner, loop.Alloc | loop.View) and not buffer.uses and owner.parent is not None:
        sources = list(owner.operands)
        owner.parent.erase_op(owner)
        for source in sources:
            discard(source)


def prune(op: loop.Loop) -> None:
    """Remove the values of the body that nothing uses."""
    for inner in reversed(list(op.body.ops)):
        if inner.results and not inner.results[0].uses:
            op.body.erase_op(inner)
