"""Primitives that make Tensors, at random too."""

from collections.abc import Sequence
from math import prod
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType
from msir.ops import function as ops
from msir.ops.operations._plain import plain, stream
from msir.ops.primitive import Primitive
from msir.runtime.functions import creation
from msir.runtime.functions.creation import as_shape
from msir.runtime.tensor import Tensor, control

__all__ = [
    "Dropout", "Dropout2D", "Dropout3D", "DropoutDoMask", "DropoutGenMask", "Eye", "Fill", "FillV2",
    "LinSpace", "Meshgrid", "Multinomial", "OneHot", "Ones", "OnesLike", "RandomCategorical",
    "Randperm", "Range", "ScalarToArray", "ScalarToTensor", "StandardNormal", "TupleToArray",
    "UniformInt", "UniformReal", "Zeros", "ZerosLike",
]  # fmt: skip

Zeros = plain("Zeros", ops.zeros)
Ones = plain("Ones", ops.ones)
ZerosLike = plain("ZerosLike", ops.zeros_like, "x")
OnesLike = plain("OnesLike", ops.ones_like, "x")
Fill = plain("Fill", ops.fill, "dtype dims x")
FillV2 = plain("FillV2", creation.full)
Eye = plain("Eye", ops.eye)
LinSpace = plain("LinSpace", ops.linspace, "start stop num")
ScalarToTensor = plain("ScalarToTensor", ops.scalar_to_tensor, "x dtype")
ScalarToArray = plain("ScalarToArray", ops.scalar_to_tensor, "x")
TupleToArray = plain("TupleToArray", ops.tuple_to_array)


class Range(Primitive):
    def __init__(self, maxlen: int = 1000000) -> None:
        self.maxlen = maxlen

    def __call__(self, start: Any, end: Any, step: Any) -> Tensor:
        return ops.range(start, end, step, self.maxlen)


class Meshgrid(Primitive):
    def __init__(self, indexing: str = "xy") -> None:
        self.indexing = indexing

    def __call__(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return ops.meshgrid(*inputs, indexing=self.indexing)


class OneHot(Primitive):
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def __call__(self, indices: Tensor, depth: Any, on_value: Any, off_value: Any) -> Tensor:
        return ops.one_hot(indices, depth, on_value, off_value, self.axis)


class UniformReal(Primitive):
    def __init__(self, seed: int = 0, seed2: int = 0) -> None:
        self.seed, self.seed2 = seed, seed2

    def __call__(self, shape: Any) -> Tensor:
        return ops.rand(as_shape(shape), seed=stream(self.seed, self.seed2))


class StandardNormal(Primitive):
    def __init__(self, seed: int = 0, seed2: int = 0) -> None:
        self.seed, self.seed2 = seed, seed2

    def __call__(self, shape: Any) -> Tensor:
        return ops.standard_normal(shape, stream(self.seed, self.seed2))


class UniformInt(Primitive):
    def __init__(self, seed: int = 0, seed2: int = 0) -> None:
        self.seed, self.seed2 = seed, seed2

    def __call__(self, shape: Any, minval: Any, maxval: Any) -> Tensor:
        return ops.randint(minval, maxval, shape, stream(self.seed, self.seed2), dtype=t.I32)


class Multinomial(Primitive):
    def __init__(self, seed: int = 0, seed2: int = 0, dtype: DType = t.I32) -> None:
        self.seed, self.seed2, self.dtype = seed, seed2, dtype

    def __call__(self, x: Tensor, num_samples: int) -> Tensor:
        samples = ops.multinomial(x, num_samples, seed=stream(self.seed, self.seed2))
        return samples.astype(self.dtype)


class Dropout(Primitive):
    """The result, and ones where it kept an element."""

    def __init__(self, keep_prob: float = 0.5, Seed0: int = 0, Seed1: int = 0) -> None:
        self.keep_prob, self.Seed0, self.Seed1 = keep_prob, Seed0, Seed1

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        seed = stream(self.Seed0, self.Seed1)
        scale = ops.dropout(ops.ones_like(x), 1 - self.keep_prob, seed=seed)
        return ops.where(scale != 0, x * scale, 0), (scale != 0).astype(x.dtype)


class DropoutGenMask(Primitive):
    """One bit for each element, the lowest of a byte first, in whole blocks of 128."""

    def __init__(self, Seed0: int = 0, Seed1: int = 0) -> None:
        self.Seed0, self.Seed1 = Seed0, Seed1

    def __call__(self, shape: Any, keep_prob: Any) -> Tensor:
        size = -(-prod(as_shape(shape)) // 128) * 16
        is_kept = ops.rand(size, 8, seed=stream(self.Seed0, self.Seed1)) < keep_prob
        return ops.where(is_kept, 2 ** creation.iota(8), 0).sum(1).astype(t.U8)


def _masked(input_x: Tensor, mask: Tensor, keep_prob: Any) -> Tensor:
    """Dropout with the mask that `DropoutGenMask` gives."""
    if mask.size * 8 < input_x.size:
        raise ValueError(f"a mask of {mask.size} bytes is too short for the shape {input_x.shape}")
    bits = (mask.reshape(-1, 1) // 2 ** creation.iota(8) % 2).flatten()[: input_x.size]
    return ops.where(bits.reshape(input_x.shape) == 1, input_x / keep_prob, 0).astype(input_x.dtype)


DropoutDoMask = plain("DropoutDoMask", _masked)


class RandomCategorical(Primitive):
    def __init__(self, dtype: DType = t.I64) -> None:
        self.dtype = dtype

    def __call__(self, logits: Tensor, num_sample: int, seed: int = 0) -> Tensor:
        return ops.random_categorical(logits, num_sample, seed, self.dtype)


class Randperm(Primitive):
    """A permutation of `range(n)`, padded to `max_length`."""

    def __init__(self, max_length: int = 1, pad: int = -1, dtype: DType = t.I32) -> None:
        self.max_length, self.pad, self.dtype = max_length, pad, dtype

    def __call__(self, n: Tensor) -> Tensor:
        control.check(n <= self.max_length, ValueError, f"n cannot exceed {self.max_length}")
        is_used = creation.iota(self.max_length) < n
        order = ops.argsort(ops.where(is_used, ops.rand(self.max_length, dtype=t.F64), 1))
        return ops.where(is_used, order, self.pad).astype(self.dtype)


class Dropout2D(Primitive):
    def __init__(self, keep_prob: float = 0.5) -> None:
        self.keep_prob = keep_prob

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        scale = ops.dropout2d(ops.ones_like(x), 1 - self.keep_prob)
        return ops.where(scale != 0, x * scale, 0), scale != 0


class Dropout3D(Primitive):
    def __init__(self, keep_prob: float = 0.5) -> None:
        self.keep_prob = keep_prob

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        scale = ops.dropout3d(ops.ones_like(x), 1 - self.keep_prob)
        return ops.where(scale != 0, x * scale, 0), scale != 0
