"""Operators that make a tensor from a shape, from bounds or from positions."""

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, Shape, Spec
from msir.dialects.ge.shapes import normal_axis
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import full, iota
from msir.runtime.operators.axes import along, positions_along
from msir.runtime.tensor import Tensor, extents, wrap
from msir.runtime.tensor.rules import composite, kernel


@composite(ge.Shape)
def shape_of(x: Tensor, result: Spec) -> Tensor:
    return extents.tensor_of(x.shape, result.dtype)


@kernel(ge.Dims)
def dims(values: Shape, result: Spec) -> Array:
    return np.array(values, result.dtype.numpy).reshape(result.shape)


@composite(ge.Size)
def size_of(x: Tensor, result: Spec) -> Tensor:
    return extents.tensor_of(x.size, result.dtype)


@composite(ge.Fill)
def fill(value: Tensor, result: Spec) -> Tensor:
    return value.reshape(()).broadcast_to(result.shape)


@composite(ge.ZerosLike, ge.OnesLike)
def like(node: ge.Node, x: Tensor) -> Tensor:
    return full(x.shape, int(node.operator is ge.OnesLike), x.dtype)


@composite(ge.Tril, ge.Triu)
def triangle(node: ge.Node, x: Tensor, diagonal: int) -> Tensor:
    above = positions_along(x, x.ndim - 1) - positions_along(x, x.ndim - 2)
    kept = above <= diagonal if node.operator is ge.Tril else above >= diagonal
    return f.where(kept, x, Tensor(0, x.dtype))


@composite(ge.OneHot)
def one_hot(x: Tensor, on_value: Tensor, off_value: Tensor, axis: int, result: Spec) -> Tensor:
    classes = along(iota(result.shape[axis]), normal_axis(axis, result.ndim), result.ndim)
    hot = x.expand_dims(axis) == classes.astype(t.I64 if x.dtype is t.I64 else t.I32)
    return f.where(hot, on_value.reshape(()), off_value.reshape(()))


@composite(ge.Range)
def evenly_spaced(start: Array, delta: Array, result: Spec) -> Tensor:
    steps = iota(result.size).astype(t.I64 if result.dtype.is_integer else t.F64)
    return f.add(steps * np.asarray(delta).item(), np.asarray(start).item()).astype(result.dtype)


@composite(ge.BroadcastGradientArgs)
def broadcast_axes(x1: Array, x2: Array, result: Spec) -> list[Tensor]:
    return [
        wrap(np.array(axes, result.dtype.numpy)) for axes in ge.BroadcastGradientArgs.axes(x1, x2)
    ]
