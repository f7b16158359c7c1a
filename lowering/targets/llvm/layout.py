"""Where each buffer of a module lives: in a function's arena, in a pack, or in scratch memory."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from msir.dialects import loop
from msir.dialects.loop.effects import effects_of
from msir.dialects.loop.liveness import lifetimes, stacked
from msir.dialects.symbolic import is_static
from msir.lowering.targets.preparation import prepared_buffers
from msir.runtime.execution.memory import aligned


class Placement(NamedTuple):
    """A block of memory, with the offset of each buffer in it."""

    offsets: dict[SSAValue, int]
    nbytes: int


class SymbolicArena(NamedTuple):
    """Buffers whose offsets each call computes, as `stacked` describes."""

    below: dict[loop.Alloc, list[int]]


class PackGroup(NamedTuple):
    """Kernels of `loop.once` that share no written buffer with any of the others."""

    kernels: list[loop.Parallel]
    pack: Placement
    temporaries: Placement


def arena_of(function: func.FuncOp, elsewhere: set[SSAValue]) -> Placement | SymbolicArena:
    found = (op for op in function.walk() if isinstance(op, loop.Alloc) and not op.is_private)
    allocs = [op for op in found if op.result not in elsewhere]
    if is_static(op.planned_bytes for op in allocs):
        return _region_of(allocs)
    spans = lifetimes(function)
    return SymbolicArena(
        stacked({op: spans[op] for op in allocs}, {op: op.offset or 0 for op in allocs})
    )


def scratch_of(kernel: loop.Parallel) -> Placement:
    """The private buffers of `kernel`, in the scratch memory of one thread."""
    private = loop.private_buffers(kernel)
    if is_static(op.planned_bytes for op in private):
        return _region_of(private)
    return _in_a_row(op.result for op in private)


def _region_of(allocs: Sequence[loop.Alloc]) -> Placement:
    """The planned buffers at their offsets, and the unplanned ones after them."""
    planned: dict[SSAValue, int] = {op.result: op.offset for op in allocs if op.offset is not None}
    end = max((at + op.planned_bytes for op in allocs if (at := op.offset) is not None), default=0)
    rest = _in_a_row((op.result for op in allocs if op.offset is None), end)
    return Placement(planned | rest.offsets, rest.nbytes)


def _in_a_row(buffers: Iterable[SSAValue], end: int = 0) -> Placement:
    offsets = {}
    for buffer in buffers:
        offsets[buffer] = aligned(end)
        assert isinstance(buffer.owner, loop.Alloc)
        end = offsets[buffer] + buffer.owner.planned_bytes
    return Placement(offsets, end)


def pack_groups(once: loop.Once) -> list[PackGroup]:
    """Small groups let two compilations share every weight that they pack alike."""
    written, kept = effects_of(once).writes, prepared_buffers(once)
    kernels = [op for op in once.body.ops if isinstance(op, loop.Parallel)]
    leaders: dict[Operation | SSAValue, Operation | SSAValue] = {}

    def leader(item: Operation | SSAValue) -> Operation | SSAValue:
        while item in leaders:
            item = leaders[item]
        return item

    for kernel in kernels:
        for buffer in effects_of(kernel).touched & written:
            if leader(buffer) is not kernel:
                leaders[leader(buffer)] = kernel
    members: dict[Operation | SSAValue, list[loop.Parallel]] = {}
    for kernel in kernels:
        members.setdefault(leader(kernel), []).append(kernel)
    groups = []
    for group in members.values():
        used = dict.fromkeys(loop.storage_of(op.buffer) for k in group for op in loop.accesses(k))
        pack = _in_a_row(buffer for buffer in used if buffer in kept)
        temporaries = _in_a_row(b for b in used if b in written and b not in kept)
        groups.append(PackGroup(group, pack, temporaries))
    return groups
