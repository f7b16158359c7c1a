"""The axes of a kernel's arrays: their order, and the blocks in which they run."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from math import prod

from xdsl.ir import Operation, SSAValue

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.dialects.loop.nests import extent_of, points, points_inside
from msir.runtime.backends.numpy.terms import Axes, tuple_text

_BLOCK_POINTS = 1 << 16
"""Temporaries of this many elements stay in the second-level cache."""
_LEAST_PRODUCT_ROWS = 1024
"""BLAS packs the other matrix anew for each block, which this many rows pay for."""
LONGEST_PLAIN_SUM = 4096
"""NumPy sums pairwise only along a contiguous axis; along others float32 drifts beyond this."""
_SHORT_ROW = 256
_SHORT = 4
_MANY_POINTS = 4096
COMPUTING = (loop.Arithmetic, loop.Select, loop.Cast, loop.Reduce)


class Space:
    def __init__(self, kernel: loop.Parallel) -> None:
        ops = list(kernel.walk())
        loops = [op for op in ops if isinstance(op, loop.Loop) and not isinstance(op, loop.For)]
        products = [op for op in ops if is_summed_product(op)]
        self.short = () if products else tuple(_short_variables(loops))
        """These come first, as NumPy is slow over short last axes."""
        self.order: Axes = tuple(
            dict.fromkeys([*self.short, *(variable for op in loops for variable in op.variables)])
        )
        # Loads with short axes are copied, which is one more pass.
        passes = sum(isinstance(op, COMPUTING) for op in ops) + bool(self.short)
        self.steps = _steps(kernel, products) if passes > 1 else {}
        """For each variable that runs in blocks, the points of a block."""

    def union(self, groups: Iterable[Iterable[SSAValue]]) -> Axes:
        used = {axis for group in groups for axis in group}
        return tuple(axis for axis in self.order if axis in used)

    def is_blocked(self, axes: Iterable[SSAValue]) -> bool:
        return any(axis in self.steps for axis in axes)

    def slice_of(self, axis: SSAValue) -> str:
        return f"rows{[*self.steps].index(axis) or ''}" if axis in self.steps else ":"

    def block_loops(self) -> Iterator[str]:
        for axis, step in self.steps.items():
            yield f"for {self.slice_of(axis)} in blocks({extent_of(axis)}, {step}):"

    def shape(self, groups: Iterable[Sequence[SSAValue]]) -> str:
        """The shape of a block, with each group of axes as one. Only one step is more than 1."""
        return tuple_text(
            -1
            if any(self.steps.get(axis, 1) > 1 for axis in group)
            else points(axis for axis in group if axis not in self.steps)
            for group in groups
        )


def is_summed_product(op: Operation) -> bool:
    parent = op.parent_op()
    return (
        op.name == "loop.mul"
        and isinstance(parent, loop.Reduce)
        and parent.combine == "add"
        and op.results[0].get_user_of_unique_use() is op.next_op is parent.body.last_op
        and loop.dtype_of(parent.result) not in t.HALF
    )


def _short_variables(loops: Sequence[loop.Loop]) -> Iterator[SSAValue]:
    """The few last variables of windows: those that are reduced, or that nest inside a reduction's."""
    if any(isinstance(op, loop.Reduce) and max(op.extents, default=0) <= _SHORT for op in loops):
        for op in loops:
            is_innermost = not any(isinstance(inner, loop.Parallel) for inner in op.body.ops)
            last = [*takewhile(lambda v: extent_of(v) <= _SHORT, op.variables[::-1])][::-1]
            if is_innermost and points_inside(op) >= _MANY_POINTS * points(last):
                yield from last


def _variables_of(value: SSAValue) -> set[SSAValue]:
    owner = value.owner
    if not isinstance(owner, Operation):
        return {value}
    found: set[SSAValue] = set()
    pending, seen = [owner], {owner}
    while pending:
        for operand in (operand for op in pending.pop().walk() for operand in op.operands):
            if not isinstance(operand.owner, Operation):
                found.add(operand)
            elif operand.owner not in seen:
                seen.add(operand.owner)
                pending.append(operand.owner)
    return found


def _steps(kernel: loop.Parallel, products: Sequence[Operation]) -> dict[SSAValue, int]:
    """Blocks over the first variables, each of about as many points as stay in the cache."""
    variables = list[SSAValue](kernel.variables)
    loops = [op for op in kernel.walk() if isinstance(op, loop.Loop)]
    if not (size := max(map(points_inside, loops))):
        return {}
    for product in products:
        a, b = (_variables_of(value) & set(variables) for value in product.operands)
        if a - b and b - a:
            return _product_steps(variables, a, b, size)
        if not a & b:
            # A matrix times a vector is one call, which reads each element once.
            return {}
    if sum(map(_needs_no_array, products)) == len(loops) - 1:
        size = points(variables)
    steps = _blocks_of(variables, max(_BLOCK_POINTS * points(variables) // size, 1))
    return {} if _cuts_rows_short(kernel, steps) else steps


def _needs_no_array(product: Operation) -> bool:
    """`einsum` sums the products of two views without storing them."""
    parent = product.parent_op()
    assert isinstance(parent, loop.Reduce)
    are_views = all(isinstance(value.owner, loop.Load) for value in product.operands)
    return are_views and prod(parent.extents) <= LONGEST_PLAIN_SUM


def _cuts_rows_short(kernel: loop.Parallel, steps: dict[SSAValue, int]) -> bool:
    """As blocks of a sum down the columns would."""
    largest = max(loop.accesses(kernel), key=lambda op: points(op.offset.terms), default=None)
    return largest is not None and any(
        largest.offset[variable] == 1 and step < _SHORT_ROW for variable, step in steps.items()
    )


def _product_steps(
    variables: Sequence[SSAValue], a: set[SSAValue], b: set[SSAValue], size: int
) -> dict[SSAValue, int]:
    """A matrix product runs in blocks of rows, so that a copy of its windows stays small."""
    own = a - b if variables[0] in a else b - a
    rows = [*takewhile(own.__contains__, variables)]
    if not rows:
        return {}
    columns, terms = points(variables) // points(rows), size // points(variables)
    return _blocks_of(rows, max(_LEAST_PRODUCT_ROWS, 2 * _BLOCK_POINTS // max(columns, terms)))


def _blocks_of(variables: Sequence[SSAValue], wanted: int) -> dict[SSAValue, int]:
    """Equal blocks of about `wanted` points of `variables`."""
    steps: dict[SSAValue, int] = {}
    for position, variable in enumerate(variables):
        count = points(variables[position:]) // wanted
        if count < 2:
            break
        steps[variable] = -(-extent_of(variable) // count)
        if steps[variable] > 1:
            break
    return steps
