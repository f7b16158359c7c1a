"""Value numbering across sibling loops."""

from collections.abc import Container, Hashable, Iterable

from xdsl.ir import Operation, SSAValue

from msir.dialects.loop.buffers import storage_of
from msir.dialects.loop.schedules import Loop
from msir.dialects.loop.subscripts import Load


def formulas(loops: Iterable[Loop], changing: Container[SSAValue]) -> dict[Operation, int]:
    """A number for each op directly in `loops`. Ops with one number agree at every point.

    Reductions get none, and nor do loads from the `changing` buffers.
    """
    numbers: dict[Hashable, int] = {}
    names: dict[SSAValue, Hashable] = {}
    found: dict[Operation, int] = {}
    for outer in loops:
        names.update({variable: (outer.extents, variable.index) for variable in outer.variables})
        for op in outer.body.ops:
            may_change = isinstance(op, Load) and storage_of(op.buffer) in changing
            if op.results and not op.regions and not may_change:
                operands = (names.get(value, value) for value in op.operands)
                key = outer.extents, op.name, *op.result_types, *op.attributes.values(), *operands
                names[op.results[0]] = found[op] = numbers.setdefault(key, len(numbers))
    return found
