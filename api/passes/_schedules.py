"""Scheduling nests by hand, with the transformations that the built-in passes use.

Each call but `fuse` marks its kernel as `manual`, so that no later pass undoes it.
"""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from msir.dialects import loop
from msir.dialects.loop.effects import statement_of
from msir.lowering.loop_passes import packing, scheduling
from msir.lowering.loop_passes.restructure import AnyLoop
from msir.lowering.loop_passes.scheduling import Axis


def _manual(nest: AnyLoop) -> AnyLoop:
    kernel = statement_of(nest)
    assert isinstance(kernel, loop.Loop)
    kernel.schedule(manual=1)
    return nest


def split(nest: AnyLoop, axis: Axis, size: int) -> tuple[AnyLoop, AnyLoop | None]:
    """Replace a variable by two: the block, and the point in a block of `size`.

    Returns the new loop, and a loop for the remainder or None. The remainder has the variables and
    the schedule that `nest` had.
    """
    whole, rest = scheduling.split(nest, axis, size)
    return _manual(whole), rest


def reorder(nest: AnyLoop, order: Sequence[Axis]) -> AnyLoop:
    """Replace `nest` by a loop with its variables in `order`, from the outermost."""
    return _manual(scheduling.reorder(nest, order))


def unroll(nest: AnyLoop, counts: Sequence[int]) -> AnyLoop:
    """Unroll and jam: run that many points of each variable together, through inner loops too."""
    return _manual(scheduling.unroll(nest, counts))


def vectorize(nest: AnyLoop, lanes: int) -> AnyLoop:
    """Run `lanes` points of the last variable together, in as many registers as they need."""
    return _manual(scheduling.vectorize(nest, lanes))


def parallel(nest: AnyLoop, count: int = 1) -> AnyLoop:
    """Distribute the first `count` variables of a kernel over the thread pool."""
    return _manual(scheduling.parallel(nest, count))


def pack(
    nest: loop.Loop, buffer: SSAValue, order: Sequence[SSAValue] | None = None
) -> list[loop.Parallel]:
    """Copy what `nest` loads from `buffer`, ahead of the kernel, in the order in which it is read.

    A copy has an axis for each variable of its load: those of `order`, or else from the outermost,
    with a vectorised one last. Returns the kernel that copies, for each load.
    """
    scheduling.check_live("pack", nest)
    if not isinstance(buffer, SSAValue):
        raise TypeError(f"pack takes a buffer, got {type(buffer).__name__}")
    loads = [
        op
        for op in loop.accesses(nest)
        if isinstance(op, loop.Load) and loop.storage_of(op.buffer) is loop.storage_of(buffer)
    ]
    if not loads:
        raise ValueError("pack got a buffer that the loop does not load")
    layouts = [_reading_order(load) if order is None else order for load in loads]
    for load, variables in zip(loads, layouts):
        packing.check_packable(load, variables)
    _manual(nest)
    return [*map(packing.pack, loads, layouts)]


def _reading_order(load: loop.Load) -> list[SSAValue]:
    parent = load.parent_op()
    assert isinstance(parent, loop.Loop)
    loops = [parent, *parent.enclosing()][::-1]
    vectorised = [op.variables[-1] for op in loops if op.lanes > 1]
    variables: list[SSAValue] = [v for op in loops for v in op.variables if load.offset[v]]
    return sorted(variables, key=vectorised.__contains__)
