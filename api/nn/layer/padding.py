"""Paddings. `Pad` takes a pair for each axis; the others take a flat list from the last axis."""

from collections.abc import Sequence
from typing import Any

from msir import ops
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.runtime.tensor import Tensor

__all__ = [
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "Pad",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad2d",
]


class Pad(Cell):
    def __init__(self, paddings: Sequence[Sequence[int]], mode: str = "CONSTANT") -> None:
        super().__init__()
        _checks.one_of(("CONSTANT", "REFLECT", "SYMMETRIC"), mode=mode)
        if any(len(pair) != 2 or min(pair) < 0 for pair in paddings):
            raise ValueError(f"paddings must be pairs that are not negative, got {paddings}")
        self.paddings, self.mode = paddings, mode

    def construct(self, x: Tensor) -> Tensor:
        _checks.rank(self, x, len(self.paddings))
        if self.mode == "CONSTANT":
            return ops.pad(x, [side for pair in reversed(self.paddings) for side in pair])
        for extent, pair in zip(x.shape, self.paddings):
            if any(pair) and max(pair) > extent - (self.mode == "REFLECT"):
                raise ValueError(f"cannot mirror {max(pair)} cells of an axis of {extent}")
        return ops.mirror_pad(x, self.paddings, self.mode)


class _FlatPad(Cell):
    _axes: int
    _mode: str
    value: float | None = None

    def __init__(self, padding: Any) -> None:
        super().__init__()
        self.padding = (padding,) * 2 * self._axes if isinstance(padding, int) else tuple(padding)
        if len(self.padding) % 2 or len(self.padding) > 2 * self._axes:
            raise ValueError(
                f"{self.cls_name} pads two sides of at most {self._axes} axes, got {padding}"
            )

    def construct(self, x: Tensor) -> Tensor:
        return ops.pad(x, self.padding, self._mode, self.value)


class _ConstantPad(_FlatPad):
    _mode = "constant"

    def __init__(self, padding: Any, value: float) -> None:
        super().__init__(padding)
        self.value = value


class ConstantPad1d(_ConstantPad):
    _axes = 1


class ConstantPad2d(_ConstantPad):
    _axes = 2


class ConstantPad3d(_ConstantPad):
    _axes = 3


class ZeroPad2d(_FlatPad):
    _axes, _mode = 2, "constant"


class ReflectionPad1d(_FlatPad):
    _axes, _mode = 1, "reflect"


class ReflectionPad2d(_FlatPad):
    _axes, _mode = 2, "reflect"


class ReflectionPad3d(_FlatPad):
    _axes, _mode = 3, "reflect"


class ReplicationPad1d(_FlatPad):
    _axes, _mode = 1, "replicate"


class ReplicationPad2d(_FlatPad):
    _axes, _mode = 2, "replicate"


class ReplicationPad3d(_FlatPad):
    _axes, _mode = 3, "replicate"
