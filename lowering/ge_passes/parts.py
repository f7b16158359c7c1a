"""The operators that read or replace a small part of a large tensor."""

from math import prod

from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import ge
from msir.dialects.dtypes import spec_of
from msir.dialects.symbolic import depends_on_data, estimate

UPDATES = (ge.TensorScatterUpdate, ge.TensorScatterAdd, ge.SliceUpdate)

_SMALL_PART = 8
"""A part is small if the whole is this many times as large."""


def viewed(value: SSAValue) -> SSAValue:
    """The tensor whose elements `value` shows under another shape."""
    while isinstance(value.owner, ge.Reshape | ge.Transpose):
        value = value.owner.operands[0]
    return value


def whole_of(op: Operation) -> SSAValue | None:
    """The tensor of which `op` reads a small part, if it does."""
    if not isinstance(op, ge.GatherNd | ge.StridedSlice):
        return None
    part, whole = (
        prod(map(estimate, spec_of(x.type).shape)) for x in (op.results[0], op.operands[0])
    )
    return viewed(op.operands[0]) if part * _SMALL_PART <= whole else None


def parts_read(body: Block) -> list[SSAValue]:
    """The small parts that a loop's body reads of the tensors that it carries and updates."""
    updates = [op for op in body.ops if isinstance(op, UPDATES)]
    versions = {viewed(op.operands[0]) for op in updates}.intersection(body.args)
    for op in updates:
        if viewed(op.operands[0]) in versions:
            versions.add(op.results[0])
    parts = (op.results[0] for op in body.ops if whole_of(op) in versions)
    return [x for x in parts if not any(map(depends_on_data, spec_of(x.type).shape))]
