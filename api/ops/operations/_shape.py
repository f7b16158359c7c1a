"""Primitives that rearrange, join, split and pad."""

from collections.abc import Sequence
from typing import Any

from msir.dialects import ge
from msir.ops import function as ops
from msir.ops.operations._plain import plain
from msir.ops.primitive import Primitive
from msir.runtime import compat
from msir.runtime.compat import makes_views
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.creation import as_shape
from msir.runtime.tensor import Axis, Tensor, spec_of_tensor
from msir.runtime.tensor.dispatch import apply, apply_all

__all__ = [
    "BroadcastTo", "Concat", "DepthToSpace", "Diag", "DynamicShape", "ExpandDims", "Flatten",
    "MirrorPad", "Pack", "Pad", "PadV3", "Rank", "Reshape", "ReverseV2", "Roll", "Shape", "Size",
    "SpaceToDepth", "Split", "SplitV", "Squeeze", "Stack", "TensorShape", "Tile", "Trace",
    "Transpose", "Tril", "Triu", "Unpack", "Unstack",
]  # fmt: skip


def _flatten(input_x: Tensor) -> Tensor:
    """Always a matrix, unlike `flatten`."""
    return ops.flatten(input_x[..., None] if input_x.ndim == 1 else input_x)


Shape = plain("Shape", ops.shape, "x")
TensorShape = plain("TensorShape", ops.dyn_shape)
Rank = plain("Rank", ops.rank, "x")
Size = plain("Size", ops.size)
Reshape = plain("Reshape", ops.reshape)
ExpandDims = plain("ExpandDims", ops.expand_dims)
Flatten = plain("Flatten", _flatten)
Transpose = plain("Transpose", ops.transpose)
Tile = plain("Tile", ops.tile)
Diag = plain("Diag", ops.diag)
Trace = plain("Trace", ops.trace)


class Squeeze(Primitive):
    def __init__(self, axis: Axis = ()) -> None:
        self.axis = axis

    @makes_views
    def __call__(self, input: Tensor) -> Tensor:
        return ops.squeeze(input, self.axis)


class BroadcastTo(Primitive):
    def __init__(self, shape: Any) -> None:
        self.shape = shape

    @makes_views
    def __call__(self, input: Tensor) -> Tensor:
        return ops.broadcast_to(input, self.shape)


class ReverseV2(Primitive):
    def __init__(self, axis: Any) -> None:
        self.axis = axis

    def __call__(self, input: Tensor) -> Tensor:
        return ops.flip(input, self.axis)


class Roll(Primitive):
    def __init__(self, shifts: Any, dims: Any = None) -> None:
        self.shifts, self.dims = shifts, dims

    def __call__(self, input: Tensor) -> Tensor:
        return ops.roll(input, self.shifts, self.dims)


class Tril(Primitive):
    def __init__(self, diagonal: int = 0) -> None:
        self.diagonal = diagonal

    def __call__(self, x: Tensor) -> Tensor:
        return ops.tril(x, self.diagonal)


class Triu(Primitive):
    def __init__(self, diagonal: int = 0) -> None:
        self.diagonal = diagonal

    def __call__(self, input: Tensor) -> Tensor:
        return ops.triu(input, self.diagonal)


class Concat(Primitive):
    def __init__(self, axis: int = 0) -> None:
        self.axis = axis

    def __call__(self, tensors: Sequence[Tensor]) -> Tensor:
        return ops.concat(tensors, self.axis)


class Stack(Primitive):
    def __init__(self, axis: int = 0) -> None:
        self.axis = axis

    def __call__(self, input_x: Sequence[Tensor]) -> Tensor:
        return ops.stack(input_x, self.axis)


class Unstack(Primitive):
    def __init__(self, axis: int = 0, num: int | None = None) -> None:
        self.axis, self.num = axis, num

    @makes_views
    def __call__(self, input_x: Tensor) -> tuple[Tensor, ...]:
        parts = ops.unstack(input_x, self.axis)
        if self.num not in (None, len(parts)):
            raise ValueError(f"Unstack gives {len(parts)} parts, but num is {self.num}")
        return parts


Pack, Unpack = Stack, Unstack


class Split(Primitive):
    """Into `output_num` equal pieces."""

    def __init__(self, axis: int = 0, output_num: int = 1) -> None:
        self.axis, self.output_num = axis, output_num

    @makes_views
    def __call__(self, input_x: Tensor) -> tuple[Tensor, ...]:
        if compat.holds(compat.Feature.VIEWS):
            inputs = self.axis, spec_of_tensor(input_x)
            ge.Node.of(ge.Split, inputs, {"num_split": self.output_num}).infer()
            return ops.tensor_split(input_x, self.output_num, self.axis)
        return apply_all(ge.Split, self.axis, input_x, num_split=self.output_num)


class SplitV(Primitive):
    def __init__(self, size_splits: Sequence[int], split_dim: int, num_split: int) -> None:
        self.size_splits, self.split_dim, self.num_split = size_splits, split_dim, num_split

    def __call__(self, input_x: Tensor) -> tuple[Tensor, ...]:
        return apply_all(
            ge.SplitV, input_x, tuple(self.size_splits), self.split_dim, num_split=self.num_split
        )


class Pad(Primitive):
    """Zeros, by a pair for each axis from the first."""

    def __init__(self, paddings: Any) -> None:
        self.paddings = paddings

    def __call__(self, input_x: Tensor) -> Tensor:
        return shapes.pad(input_x, shapes.as_pads(self.paddings, input_x.ndim))


class MirrorPad(Primitive):
    def __init__(self, mode: str = "REFLECT") -> None:
        self.mode = mode

    def __call__(self, input_x: Tensor, paddings: Any) -> Tensor:
        return ops.mirror_pad(input_x, paddings, self.mode)


class PadV3(Primitive):
    """As `pad`. Unless `paddings_contiguous`, all the counts before come first."""

    def __init__(self, mode: str = "constant", paddings_contiguous: bool = True) -> None:
        self.mode, self.paddings_contiguous = mode, paddings_contiguous

    def __call__(self, x: Tensor, paddings: Any, constant_value: Any = None) -> Tensor:
        sides = as_shape(paddings)
        if not self.paddings_contiguous:
            half = len(sides) // 2
            sides = tuple(
                side for pair in zip(sides[:half], sides[half:], strict=True) for side in pair
            )
        return ops.pad(x, sides, "replicate" if self.mode == "edge" else self.mode, constant_value)


class DepthToSpace(Primitive):
    def __init__(self, block_size: int) -> None:
        self.block_size = block_size

    def __call__(self, x: Tensor) -> Tensor:
        return apply(ge.DepthToSpace, x, block_size=self.block_size, data_format="NCHW")


class SpaceToDepth(Primitive):
    def __init__(self, block_size: int) -> None:
        self.block_size = block_size

    def __call__(self, x: Tensor) -> Tensor:
        return apply(ge.SpaceToDepth, x, block_size=self.block_size, data_format="NCHW")


class DynamicShape(Primitive):
    """The shape as an int64 Tensor. 9 is GE's number for that dtype."""

    __call__ = staticmethod(ops.dyn_shape)

    def __init__(self, dtype: int = 9) -> None:
        if dtype != 9:
            raise ValueError(f"DynamicShape gives only the dtype 9, which is int64, got {dtype}")
