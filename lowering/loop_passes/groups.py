"""Sums over quantised weights whose groups each have a scale."""

from xdsl.ir import Operation, SSAValue

from msir.dialects import loop
from msir.dialects.loop import Linear
from msir.dialects.symbolic import is_static
from msir.lowering.loop_passes.restructure import insert_before, reindexed

_MUL = loop.ARITHMETIC["mul"]


def sum_by_groups(op: loop.Reduce) -> None:
    """Multiply the sum of each group by its scale, and not each of its weights.

        loop.reduce add (%g, %k) { x[%g, %k] * (float(q[%g, %k]) * scale[%g]) }

    becomes

        loop.reduce add (%g) { scale[%g] * loop.reduce add (%k) { x[%g, %k] * float(q[%g, %k]) } }
    """
    if not is_static(op.extents[1:]) or op.combine != "add":
        return
    varying = set[SSAValue](op.variables[1:] or op.variables)
    for inner in op.body.ops:
        if not varying.isdisjoint(inner.operands):
            varying.update(inner.results)
    if (found := _scaled_weight(op, varying)) is None:
        return
    weight, steps, scale = found
    weight.results[0].replace_all_uses_with(steps)
    op.body.erase_op(weight)
    if len(op.extents) == 1:
        return _scale_result(op, scale, varying)
    outer = insert_before(
        op, loop.Reduce.over(op.extents[:1], op.result.type, combine=op.attributes["combine"])
    )
    op.result.replace_all_uses_with(outer.result)
    per_group = [x for x in op.body.ops if x.results and x.results[0] not in varying]
    scaled = _MUL.of([op.result, scale], op.result.type)
    end = loop.Yield.of(scaled.results)
    scaled.location = end.location = op.location
    for moved in (*per_group, op):
        moved.detach()
    outer.body.add_ops([*per_group, op, scaled, end])
    reindexed(op, op.extents[1:], lambda new: [Linear.of(outer.variables[0]), *new])


def _scale_result(op: loop.Reduce, scale: SSAValue, varying: set[SSAValue]) -> None:
    """The whole sum is one group."""
    for invariant in [x for x in op.body.ops if x.results and x.results[0] not in varying]:
        invariant.detach()
        insert_before(op, invariant)
    assert op.next_op is not None
    scaled = insert_before(op.next_op, _MUL.of([scale, scale], op.result.type))
    op.result.replace_all_uses_with(scaled.result)
    scaled.operands[0] = op.result


def _scaled_weight(
    op: loop.Reduce, varying: set[SSAValue]
) -> tuple[Operation, SSAValue, SSAValue] | None:
    """The factor of the term that scales small integers, with those integers and the scale."""
    product = op.term.owner
    for factor in product.operands if isinstance(product, _MUL) else ():
        if isinstance(weight := factor.owner, _MUL) and factor.has_one_use():
            for steps, scale in (weight.operands, weight.operands[::-1]):
                if scale not in varying and steps in varying and _is_from_bytes(steps):
                    return weight, steps, scale
    return None


def _is_from_bytes(value: SSAValue) -> bool:
    """Whether `value` is decoded from a byte, and so is finite and small."""
    op = value.owner
    if isinstance(op, loop.Load):
        return loop.dtype_of(value).is_integer and loop.dtype_of(value).bits == 8
    is_decoding = isinstance(op, loop.Cast) or (
        isinstance(op, loop.Arithmetic)
        and op.function in ("sub", "and", "shift_left", "shift_right")
    )
    return isinstance(op, Operation) and is_decoding and _is_from_bytes(op.operands[0])
