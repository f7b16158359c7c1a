"""Cutting a kernel into blocks whose arrays stay in the cache."""

from collections.abc import Sequence
from itertools import takewhile

from xdsl.ir import Operation, SSAValue

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.dialects.loop import likely_extent, likely_points
from msir.dialects.loop.indices import points_inside
from msir.dialects.symbolic import estimate
from msir.lowering.targets.target import Target

COMPUTING = (loop.Arithmetic, loop.Select, loop.Cast, loop.Reduce)


def block_steps(
    kernel: loop.Parallel, products: Sequence[Operation], target: Target, *, copies_loads: bool
) -> dict[SSAValue, int]:
    """The points of a block, for some variables of the kernel or for one of its only reduction."""
    passes = sum(isinstance(op, COMPUTING) for op in kernel.walk()) + copies_loads
    if passes <= 1:
        return {}
    _, *inner = (op for op in kernel.walk() if isinstance(op, loop.Parallel | loop.Reduce))
    steps = _kernel_steps(kernel, products, target)
    if steps or copies_loads or len(inner) != 1:
        return steps
    return _reduction_steps(inner[0], products, target)


def is_summed_product(op: Operation) -> bool:
    parent = op.parent_op()
    return (
        op.name == "loop.mul"
        and isinstance(parent, loop.Reduce)
        and parent.combine == "add"
        and op.results[0].get_user_of_unique_use() is op.next_op is parent.body.last_op
        and loop.dtype_of(parent.result) not in t.HALF
    )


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


def _kernel_steps(
    kernel: loop.Parallel, products: Sequence[Operation], target: Target
) -> dict[SSAValue, int]:
    """Blocks over the first variables, each of about as many points as stay in the cache."""
    variables = list[SSAValue](kernel.variables)
    loops = [op for op in kernel.walk() if isinstance(op, loop.Loop)]
    if not (size := max(map(points_inside, loops))):
        return {}
    for product in products:
        a, b = (_variables_of(value) & set(variables) for value in product.operands)
        if a - b and b - a:
            return _product_steps(variables, a, b, size, target)
        if not a & b:
            # A matrix times a vector is one call, which reads each element once.
            return {}
    if sum(_needs_no_array(product, target) for product in products) == len(loops) - 1:
        size = likely_points(variables)
    steps = _blocks_of(variables, max(target.block_points * likely_points(variables) // size, 1))
    return {} if _cuts_rows_short(kernel, steps, target) else steps


def _reduction_steps(
    op: loop.Loop, products: Sequence[Operation], target: Target
) -> dict[SSAValue, int]:
    """Blocks of the terms of a reduction, which keep the arrays that lead to them in the cache."""
    if not isinstance(op, loop.Reduce) or op.combine == "mul" or not op.variables:
        return {}
    largest, size = _largest_access(op), points_inside(op)
    if (
        loop.dtype_of(op.result) not in (t.F32, t.F64)
        or size < 4 * target.block_points
        or largest is None
    ):
        return {}
    computes = any(isinstance(inner, COMPUTING) for inner in op.body.ops)
    if not computes or not all(_is_elementwise(product, op, target) for product in products):
        return {}
    outermost = max(op.variables, key=lambda variable: abs(estimate(largest.offset[variable])))
    step = max(target.block_points * likely_extent(outermost) // size, target.numpy.least_run)
    steps: dict[SSAValue, int] = {outermost: step}
    return (
        {} if _cuts_rows_short(op, steps, target) or 2 * step > likely_extent(outermost) else steps
    )


def _is_elementwise(product: Operation, op: loop.Reduce, target: Target) -> bool:
    """Whether both factors change from point to point, and one at least would need an array."""
    variables = {v for outer in (op, *op.enclosing()) for v in outer.variables}
    are_full = all(variables <= _variables_of(value) for value in product.operands)
    return are_full and not _needs_no_array(product, target)


def _largest_access(op: loop.Loop) -> loop.Access | None:
    return max(
        loop.accesses(op), key=lambda access: likely_points(access.offset.terms), default=None
    )


def _needs_no_array(product: Operation, target: Target) -> bool:
    """`einsum` sums the products of two views without storing them."""
    parent = product.parent_op()
    assert isinstance(parent, loop.Reduce)
    are_views = all(isinstance(value.owner, loop.Load) for value in product.operands)
    return are_views and likely_points(parent.variables) <= target.numpy.longest_plain_sum


def _cuts_rows_short(op: loop.Loop, steps: dict[SSAValue, int], target: Target) -> bool:
    """Whether the blocks would cut contiguous rows short, as in a sum down the columns."""
    largest = _largest_access(op)
    return largest is not None and any(
        largest.offset[variable] in (1, -1) and step < target.numpy.short_row
        for variable, step in steps.items()
    )


def _product_steps(
    variables: Sequence[SSAValue], a: set[SSAValue], b: set[SSAValue], size: int, target: Target
) -> dict[SSAValue, int]:
    """A matrix product runs in blocks of rows, so that a copy of its windows stays small."""
    batch = [*takewhile((a & b).__contains__, variables)]
    rest = variables[len(batch) :]
    own = a - b if rest[0] in a else b - a
    rows = [*batch, *takewhile(own.__contains__, rest)]
    if not rows:
        return {}
    columns, terms = (
        likely_points(variables) // likely_points(rows),
        size // likely_points(variables),
    )
    # In a batch the other matrix is small as a rule, and so cheap to pack.
    is_costly_to_pack = not batch or columns * terms > target.block_points
    least = target.numpy.least_product_rows if is_costly_to_pack else 1
    return _blocks_of(rows, max(least, 2 * target.block_points // max(columns, terms)))


def _blocks_of(variables: Sequence[SSAValue], wanted: int) -> dict[SSAValue, int]:
    """Equal blocks of about `wanted` points of `variables`."""
    steps: dict[SSAValue, int] = {}
    for position, variable in enumerate(variables):
        count = likely_points(variables[position:]) // wanted
        if count < 2:
            break
        steps[variable] = -(-likely_extent(variable) // count)
        if steps[variable] > 1:
            break
    return steps
