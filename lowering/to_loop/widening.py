"""The values that a contraction computes from narrow tensors in registers, so that none is stored."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Shape, spec_of
from msir.dialects.ge.shapes import normal_axes
from msir.dialects.signature import signature_of
from msir.dialects.symbolic import is_static
from msir.lowering.to_loop import rules
from msir.lowering.to_loop.expressions import likely_size

_DECODING = (ge.Cast, ge.Add, ge.Sub, ge.Mul, ge.LeftShift, ge.RightShift, ge.BitwiseAnd)
_LEAST_GROUP = 8
"""A scale or a zero point serves at least this many weights."""


class Widenings:
    """The widening casts, and the steps that unpack, shift and scale a weight of bytes."""

    def __init__(self, function: func.FuncOp, ops: Sequence[Operation]) -> None:
        slots = zip(function.args, signature_of(function).arguments)
        self._decoded: set[SSAValue] = {x for x, slot in slots if slot.weight and _holds_bytes(x)}
        for op in ops:
            if _unpacks(op) or (self._decoded and self._decodes(op)):
                self._decoded.add(op.results[0])

    def __contains__(self, value: SSAValue) -> bool:
        op = value.owner
        is_cast = isinstance(op, ge.Cast) and t.is_widening(_dtype(op.operands[0]), _dtype(value))
        return is_cast or value in self._decoded

    def _decodes(self, op: Operation) -> bool:
        if isinstance(op, rules.VIEWS):
            return any(x in self._decoded for x in op.operands[:1])
        if not isinstance(op, _DECODING):
            return False
        large = [x for x in op.operands if _size(x) * _LEAST_GROUP > _size(op.results[0])]
        return len(large) == 1 and large[0] in self._decoded

    def merged_axes(self, value: SSAValue, axis: int) -> Shape | None:
        """The extents that a Reshape of a decoded weight joined into `axis`, such as its groups.

        A reduction over each of them reads the weight and its scales without dividing an index.
        """
        op = value.owner
        if value not in self._decoded or not isinstance(op, ge.Reshape | ge.Transpose | ge.Cast):
            return None
        source, shape = op.operands[0], spec_of(value.type).shape
        if isinstance(op, ge.Transpose):
            return self.merged_axes(source, normal_axes(op.node().inputs["perm"], len(shape))[axis])
        if isinstance(op, ge.Cast):
            return self.merged_axes(source, axis)
        extents = spec_of(source.type).shape
        if not is_static((*extents, *shape)):
            return None
        starts = {prod(extents[:at]): at for at in range(len(extents) + 1)}
        first, last = starts.get(prod(shape[:axis])), starts.get(prod(shape[: axis + 1]))
        if first is None or last is None or first == last:
            return None
        return self.merged_axes(source, first) if last == first + 1 else extents[first:last]


def _unpacks(op: Operation) -> bool:
    """Whether `op` takes several fields from each byte, which only quantised weights have."""
    if not isinstance(op, ge.LeftShift | ge.RightShift):
        return False
    wide, cast = op.operands[0], op.operands[0].owner
    is_bytes = isinstance(cast, ge.Cast) and _holds_bytes(cast.operands[0])
    return is_bytes and _size(op.results[0]) > _size(wide)


def _dtype(value: SSAValue) -> t.DType:
    return spec_of(value.type).dtype


def _size(value: SSAValue) -> int:
    return likely_size(spec_of(value.type).shape)


def _holds_bytes(value: SSAValue) -> bool:
    return _dtype(value) in (t.I8, t.U8)
