"""`loop-fuse-blocks`

A buffer's rows are equal runs of its memory. If each of several kernels touches a row only from
that row's own points, then rows do not wait for each other, and can pass through all the kernels
a block at a time. So the scores of attention never leave the cache.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, takewhile
from math import lcm, prod
from operator import mul
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import buffer_type, spec_of
from msir.dialects.loop.effects import BranchEffects, Effects, effects_of, statement_of, users
from msir.dialects.loop.linear import Linear, flat_index
from msir.dialects.symbolic import estimate, known_at_most
from msir.dialects.symbols import symbols_of
from msir.lowering.loop_passes.restructure import (
    discard,
    insert_before,
    is_final,
    kernel_blocks,
    reindexed,
    statements_of,
)
from msir.lowering.loop_passes.target_pass import TargetPass
from msir.lowering.rewriting import replace
from msir.lowering.targets.target import Target

Rows = dict[loop.Parallel, Sequence[SSAValue]]
"""For each kernel, the variables that number the rows, from the outermost."""


@dataclass(frozen=True)
class FuseBlocks(TargetPass):
    """Run a chain of kernels block by block, so that what they pass on stays in cache.

    A block takes at most `block_bytes`, by default 3/16 of L2. Expects tiled and vectorised kernels
    without threads. Leaves one kernel over blocks, in which each intermediate buffer has a slice for
    each block, and a second kernel for any remainder:

        loop.parallel (%i, %j) in [960, 1000] { ... loop.store %s, %scores[%i, %j] }
        loop.parallel (%i, %d) in [960, 8] { ... loop.load %scores[%i, %j] ... }

    becomes

        loop.parallel (%b) in [40] {
          loop.parallel (%i, %j) in [24, 1000] { ... loop.store %s, %scores[%b, 1000 * %i + %j] }
          loop.parallel (%i, %d) in [24, 8] { ... loop.load %scores[%b, 1000 * %i + %j] ... }
        }
    """

    name = "loop-fuse-blocks"

    block_bytes: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = self.target
        block_bytes = target.block_bytes if self.block_bytes is None else self.block_bytes
        known: BranchEffects = {}
        for block in kernel_blocks(op):
            # `prepare` is given no extents, and the size of scratch memory may need them.
            if isinstance(block.parent_op(), loop.Once) and symbols_of(op):
                continue
            statements = [(inner, effects_of(inner, known)) for inner in statements_of(block)]
            found = [
                (range(start, start + length), chain)
                for start in range(len(statements))
                for length, chain in _chains(
                    statements[start : start + target.fusion.longest_chain], block_bytes, target
                )
                if chain.saved_bytes > 0
            ]
            taken: set[int] = set()
            for span, chain in sorted(found, key=lambda pair: -pair[1].saved_bytes):
                if taken.isdisjoint(span):
                    taken.update(span)
                    _fuse(chain)


def _chains(
    statements: Sequence[tuple[Operation, Effects]], block_bytes: int, target: Target
) -> Iterator[tuple[int, "_Chain"]]:
    """Ever longer chains from the first statement on, each with how many statements it spans."""
    members: dict[loop.Parallel, Effects] = {}
    for length, (op, effects) in enumerate(statements, 1):
        links = {buffer for own in members.values() for buffer in own.conflicts(effects)}
        if members and not links:
            continue
        if not isinstance(op, loop.Parallel) or op.threads or 0 in op.extents:
            return
        is_large = any(_likely_bytes(x) > 4 * block_bytes for x in links or effects.writes)
        if not is_large or is_final(op):
            return
        members[op] = effects
        if links:
            if not (chain := _Chain.of(members, block_bytes, target)):
                return
            yield length, chain


class _Chain(NamedTuple):
    rows: Rows
    axes: Sequence[int]
    """The extents from which every kernel's row variables can be made."""
    size: int
    """How many points of the last axis make a block."""
    scratch: Sequence[SSAValue]
    """The buffers that only these kernels use."""
    saved_bytes: int

    @classmethod
    def of(
        cls, members: dict[loop.Parallel, Effects], block_bytes: int, target: Target
    ) -> "_Chain | None":
        touches = Counter(buffer for effects in members.values() for buffer in effects.touched)
        stored = (a for k in members for a in loop.accesses(k) if isinstance(a, loop.Store))
        written = dict.fromkeys(loop.storage_of(store.buffer) for store in stored)
        shared = [buffer for buffer in written if touches[buffer] > 1]
        rows, axes = _common_rows({kernel: _row_variables(kernel, shared) for kernel in members})
        if not axes:
            return None
        count = prod(map(estimate, axes))
        row_bytes = max(max(map(_likely_bytes, shared)) // count, 1)
        most = min(block_bytes // row_bytes, count // target.fusion.least_blocks)
        if not (size := _block_size(rows, axes[-1], most)):
            return None
        scratch = [buffer for buffer in shared if _is_private(buffer, [*members])]
        reads = [x for effects in members.values() for x in effects.reads if x in shared]
        # Fusion saves the reads of shared buffers, and for scratch the fetch and write-back too.
        spared = sum(_likely_bytes(x) for x in (*reads, *scratch * 2))
        repeated = sum(_common_bytes(kernel, variables) for kernel, variables in rows.items())
        saved = spared - repeated * (count // estimate(size))
        # A smaller block leaves more of the cache to what all the blocks read.
        half = _block_size(rows, axes[-1], block_bytes // 2 // row_bytes)
        if (
            size is not axes[-1]
            and half is not axes[-1]
            and 0 < half < size
            and spared > repeated * (count // half)
        ):
            size = half
        return cls(rows, axes, size, scratch, saved)


def _likely_bytes(buffer: SSAValue) -> int:
    return estimate(spec_of(buffer.type).nbytes)


def _is_private(buffer: SSAValue, kernels: Sequence[loop.Parallel]) -> bool:
    is_local = isinstance(buffer.owner, loop.Alloc) and buffer.owner.parent is kernels[0].parent
    return is_local and all(statement_of(user) in kernels for user in users(buffer))


def _common_rows(rows: Rows) -> tuple[Rows, list[int]]:
    """The finest rows that all the kernels can index, and their axes, which are empty if none."""
    counts = {kernel: [*accumulate(map(loop.extent_of, own), mul)] for kernel, own in rows.items()}
    count = max(set.intersection(*map(set, counts.values())), key=estimate, default=0)
    if not count:
        return rows, []
    coarser = (cut for own in counts.values() for cut in own[: own.index(count) + 1])
    cuts = sorted(dict.fromkeys([1, *coarser]), key=estimate)
    if any(fine % coarse for coarse, fine in pairwise(cuts)):
        return rows, []
    axes = [fine // coarse for coarse, fine in pairwise(cuts)]
    return {kernel: own[: counts[kernel].index(count) + 1] for kernel, own in rows.items()}, axes


def _block_size(rows: Rows, extent: int, most: int) -> int:
    """The largest count of at most `most` rows that cuts no register tile, or 0."""
    steps = [[k.steps[k.variables.index(v)] for v in variables] for k, variables in rows.items()]
    if any(prod(outer) > 1 for *outer, _ in steps):
        return 0
    return extent if estimate(extent) <= most else most - most % lcm(*(last for *_, last in steps))


def _row_variables(kernel: loop.Parallel, shared: Sequence[SSAValue]) -> Sequence[SSAValue]:
    """The variables that select a row in all the accesses to `shared`."""
    candidates = kernel.variables[: -1 if kernel.lanes > 1 else None]
    accesses = [op for op in loop.accesses(kernel) if loop.storage_of(op.buffer) in shared]
    levels = zip(*(_selecting(access, candidates) for access in accesses))
    return [level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)]


def _selecting(access: loop.Access, candidates: Sequence[SSAValue]) -> Iterator[SSAValue]:
    """The variables that select ever smaller equal parts of the buffer, from the outermost."""
    rest, length = access.offset, spec_of(access.buffer.type).size
    for variable in sorted(candidates, key=lambda v: -estimate(access.offset[v])):
        if not known_at_most(extent := loop.extent_of(variable), 1):
            part, rest = rest[variable], rest.substitute({variable: Linear()})
            least, greatest = rest.bounds(loop.extent_of)
            is_inside = known_at_most(0, least) and known_at_most(greatest + 1, part)
            if part * extent != length or not is_inside:
                return
            length = part
            yield variable


def _common_bytes(kernel: loop.Parallel, rows: Sequence[SSAValue]) -> int:
    """The size of what all the rows of a block read."""
    return sum(
        loop.likely_points(v for v in load.offset.terms if v not in rows)
        * (spec_of(load.buffer.type).dtype.bits // 8)
        for load in loop.accesses(kernel)
        if not load.offset[rows[-1]]
    )


def _fuse(chain: _Chain) -> None:
    *_, last = chain.rows
    blocks, rest = divmod(chain.axes[-1], chain.size)
    for count, size, start in [(blocks, chain.size, 0), (1, rest, blocks * chain.size)]:
        if size:
            fused = insert_before(last, loop.Parallel.over([*chain.axes[:-1], count]))
            *outer, block = map(Linear.of, fused.variables)
            for kernel in chain.rows:
                _add_stage(fused, kernel, chain, [*outer, block * size + start], size)
            for buffer in chain.scratch:
                row = spec_of(buffer.type).size // prod(chain.axes)
                _give_slices(fused, buffer, start * row, size * row)
    for kernel in chain.rows:
        buffers = [access.buffer for access in loop.accesses(kernel)]
        replace(kernel, [])
        for buffer in buffers:
            discard(buffer)


def _add_stage(
    fused: loop.Parallel, kernel: loop.Parallel, chain: _Chain, first: Sequence[Linear], size: int
) -> None:
    """Append a copy of `kernel` for `size` rows. `first` is their start on the chain's axes."""
    *outer, within = chain.rows[kernel]
    kept = [variable for variable in kernel.variables if variable not in outer]

    def old_index(new: Sequence[Linear]) -> Sequence[Linear]:
        index = dict[SSAValue, Linear](zip(kept, new))
        position = [*first[:-1], first[-1] + index[within]]
        counts, start, count = [*accumulate(chain.axes, mul)], 0, 1
        for variable in chain.rows[kernel]:
            count *= loop.extent_of(variable)
            stop = counts.index(count) + 1
            index[variable], start = flat_index(position[start:stop], chain.axes[start:stop]), stop
        return [index[variable] for variable in kernel.variables]

    fused.body.add_op(copy := kernel.clone())
    stage = reindexed(copy, [size if v is within else loop.extent_of(v) for v in kept], old_index)
    stage.schedule(unroll=[kernel.unroll[variable.index] for variable in kept])


def _give_slices(fused: loop.Parallel, buffer: SSAValue, start: int, length: int) -> None:
    """Replace `buffer` by one with a slice of `length` elements for each point of `fused`."""
    spec = spec_of(buffer.type).reshaped((*fused.extents, length))
    sliced = insert_before(fused, loop.Alloc.of((), buffer_type(spec))).result
    for access in loop.accesses(fused):
        if loop.storage_of(access.buffer) is buffer:
            within = access.offset.substitute(dict.fromkeys(fused.variables, Linear())) + -start
            access.operands[0] = sliced
            access.subscripts = [*map(Linear.of, fused.variables), within]
