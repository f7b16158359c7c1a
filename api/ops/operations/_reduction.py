"""Primitives that combine the elements along some axes."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.ops import function as ops
from msir.ops.primitive import Primitive
from msir.runtime.functions import reduction
from msir.runtime.functions.creation import as_shape
from msir.runtime.tensor import Axis, Tensor
from msir.runtime.tensor.dispatch import apply

__all__ = [
    "ArgMaxWithValue", "ArgMinWithValue", "Argmax", "Argmin", "CumProd", "CumSum", "Cummax",
    "Cummin", "LpNorm", "ReduceAll", "ReduceAny", "ReduceMax", "ReduceMean", "ReduceMin",
    "ReduceProd", "ReduceStd", "ReduceSum", "Sort", "TopK",
]  # fmt: skip


class _Reduction(Primitive):
    _function: Callable[[Tensor, Axis, bool], Tensor]

    def __init__(self, keep_dims: bool = False) -> None:
        self.keep_dims = keep_dims

    def __call__(self, x: Tensor, axis: Axis = ()) -> Tensor:
        return self._function(x, axis, self.keep_dims)


class ReduceMean(_Reduction):
    _function = staticmethod(ops.mean)


class ReduceMax(_Reduction):
    _function = staticmethod(ops.amax)


class ReduceMin(_Reduction):
    _function = staticmethod(ops.amin)


class ReduceProd(_Reduction):
    _function = staticmethod(partial(reduction.reduce, ge.ReduceProd))


class ReduceAll(_Reduction):
    def __call__(self, input: Tensor, axis: Axis = ()) -> Tensor:
        return ops.all(input, axis, self.keep_dims)


class ReduceAny(_Reduction):
    _function = staticmethod(ops.any)


class ReduceSum(Primitive):
    """With `skip_mode`, no axes means none instead of all."""

    def __init__(self, keep_dims: bool = False, skip_mode: bool = False) -> None:
        self.keep_dims, self.skip_mode = keep_dims, skip_mode

    def __call__(self, x: Tensor, axis: Axis = ()) -> Tensor:
        if self.skip_mode and axis is not None and not as_shape(axis):
            return x.copy()
        return reduction.reduce(ge.ReduceSum, x, axis, self.keep_dims)


class ReduceStd(Primitive):
    def __init__(self, axis: Axis = (), unbiased: bool = True, keep_dims: bool = False) -> None:
        self.axis, self.unbiased, self.keep_dims = axis, unbiased, keep_dims

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return ops.std_mean(x, self.axis, int(self.unbiased), self.keep_dims)


class LpNorm(Primitive):
    def __init__(
        self, axis: Axis, p: int = 2, keep_dims: bool = False, epsilon: float = 1e-12
    ) -> None:
        self.axis, self.p, self.keep_dims, self.epsilon = axis, p, keep_dims, epsilon

    def __call__(self, input: Tensor) -> Tensor:
        return ops.maximum(ops.vector_norm(input, self.p, self.axis, self.keep_dims), self.epsilon)


class Argmax(Primitive):
    def __init__(self, axis: int = -1, output_type: DType = t.I32) -> None:
        self.axis, self.output_type = axis, output_type

    def __call__(self, input_x: Tensor) -> Tensor:
        return ops.argmax(input_x, self.axis).astype(self.output_type)


class Argmin(Primitive):
    def __init__(self, axis: int = -1, output_type: DType = t.I32) -> None:
        self.axis, self.output_type = axis, output_type

    def __call__(self, x: Tensor) -> Tensor:
        return ops.argmin(x, self.axis).astype(self.output_type)


class ArgMaxWithValue(Primitive):
    """The positions, then the values."""

    def __init__(self, axis: int = 0, keep_dims: bool = False) -> None:
        self.axis, self.keep_dims = axis, keep_dims

    def __call__(self, input: Tensor) -> tuple[Tensor, Tensor]:
        return ops.max(input, self.axis, self.keep_dims)[::-1]


class ArgMinWithValue(Primitive):
    """The positions, then the values."""

    def __init__(self, axis: int = 0, keep_dims: bool = False) -> None:
        self.axis, self.keep_dims = axis, keep_dims

    def __call__(self, input: Tensor) -> tuple[Tensor, Tensor]:
        return ops.min(input, self.axis, self.keep_dims)[::-1]


class CumSum(Primitive):
    def __init__(self, exclusive: bool = False, reverse: bool = False) -> None:
        self.exclusive, self.reverse = exclusive, reverse

    def __call__(self, input: Tensor, axis: int) -> Tensor:
        return apply(ge.Cumsum, input, int(axis), exclusive=self.exclusive, reverse=self.reverse)


class CumProd(Primitive):
    def __init__(self, exclusive: bool = False, reverse: bool = False) -> None:
        self.exclusive, self.reverse = exclusive, reverse

    def __call__(self, x: Tensor, axis: int) -> Tensor:
        return apply(ge.Cumprod, x, int(axis), exclusive=self.exclusive, reverse=self.reverse)


class Cummax(Primitive):
    def __init__(self, axis: int) -> None:
        self.axis = axis

    def __call__(self, input: Tensor) -> tuple[Tensor, Tensor]:
        return ops.cummax(input, self.axis)


class Cummin(Primitive):
    def __init__(self, axis: int) -> None:
        self.axis = axis

    def __call__(self, input: Tensor) -> tuple[Tensor, Tensor]:
        return ops.cummin(input, self.axis)


class Sort(Primitive):
    def __init__(self, axis: int = -1, descending: bool = False) -> None:
        self.axis, self.descending = axis, descending

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return ops.sort(x, self.axis, self.descending)


class TopK(Primitive):
    def __init__(self, sorted: bool = True) -> None:
        self.sorted = sorted

    def __call__(self, input_x: Tensor, k: Any) -> tuple[Tensor, Tensor]:
        return ops.top_k(input_x, k, self.sorted)
