"""The axes of a kernel's arrays: their order, and the blocks in which they run."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from math import prod

from xdsl.ir import SSAValue

from msir.dialects import loop
from msir.dialects.loop import likely_points
from msir.dialects.loop.indices import extent_of, points, points_inside
from msir.dialects.symbolic import known_at_most
from msir.lowering.targets.numpy.blocking import block_steps, is_summed_product
from msir.lowering.targets.numpy.terms import Axes, indented, tuple_text
from msir.lowering.targets.target import Target


class Space:
    def __init__(self, kernel: loop.Parallel, target: Target) -> None:
        ops = list(kernel.walk())
        loops = [op for op in ops if isinstance(op, loop.Loop) and not isinstance(op, loop.For)]
        products = [op for op in ops if is_summed_product(op)]
        self.short = () if products else tuple(_short_variables(loops, target))
        """These come first, as NumPy is slow over short last axes."""
        self.order: Axes = tuple(
            dict.fromkeys([*self.short, *(variable for op in loops for variable in op.variables)])
        )
        self.steps = block_steps(kernel, products, target, copies_loads=bool(self.short))
        """For each variable that runs in blocks, the points of a block."""

    def union(self, groups: Iterable[Iterable[SSAValue]]) -> Axes:
        used = {axis for group in groups for axis in group}
        return tuple(axis for axis in self.order if axis in used)

    def is_blocked(self, axes: Iterable[SSAValue]) -> bool:
        return any(axis in self.steps for axis in axes)

    def slice_of(self, axis: SSAValue) -> str:
        return f"rows{[*self.steps].index(axis) or ''}" if axis in self.steps else ":"

    def bounds(self, axis: SSAValue) -> str:
        """The arguments of `range` for the points of a block."""
        extent = extent_of(axis)
        return f"*{self.slice_of(axis)}.indices({extent})" if axis in self.steps else str(extent)

    def in_blocks(self, op: loop.Loop, lines: Iterable[str]) -> list[str]:
        """`lines`, for each block of the variables of `op`."""
        for axis in reversed([axis for axis in self.steps if axis in op.variables]):
            head = f"for {self.slice_of(axis)} in blocks({extent_of(axis)}, {self.steps[axis]}):"
            lines = [head, *indented(lines)]
        return list(lines)

    def block_points(self, axes: Iterable[SSAValue]) -> int:
        return prod(self.steps.get(axis, extent_of(axis)) for axis in axes)

    def shape(self, groups: Iterable[Sequence[SSAValue]]) -> str:
        """The shape of a block, with each group of axes as one. Only one step is more than 1."""
        return tuple_text(map(self._length, groups))

    def _length(self, group: Sequence[SSAValue]) -> object:
        whole = points(axis for axis in group if axis not in self.steps)
        cut = next((axis for axis in group if self.steps.get(axis, 1) > 1), None)
        if cut is None:
            return whole
        # NumPy cannot infer a -1 beside an extent of 0.
        may_be_empty = not all(known_at_most(1, extent_of(axis)) for axis in self.order)
        return f"len(range({self.bounds(cut)})) * ({whole})" if may_be_empty else -1


def _short_variables(loops: Sequence[loop.Loop], target: Target) -> Iterator[SSAValue]:
    """The short last variables of the innermost loops, in a kernel that reduces small windows."""
    short, many = target.numpy.short_axis, target.numpy.many_points
    if any(
        isinstance(op, loop.Reduce) and all(known_at_most(n, short) for n in op.extents)
        for op in loops
    ):
        for op in loops:
            is_innermost = not any(isinstance(inner, loop.Parallel) for inner in op.body.ops)
            last = [*takewhile(lambda v: known_at_most(extent_of(v), short), op.variables[::-1])][
                ::-1
            ]
            if is_innermost and points_inside(op) >= many * likely_points(last):
                yield from last
