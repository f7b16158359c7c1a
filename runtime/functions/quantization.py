"""Arithmetic on the integers of quantised models.

A product never subtracts a zero point from an operand, which would widen it. It multiplies the
bytes as they are, and corrects the sums, which is exact in wrapping arithmetic:

    sum((a - za) * (b - zb)) = sum(a * b) - za * sum(b) - zb * (sum(a) - count * za)
"""

from math import prod

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.runtime.functions.arithmetic import matmul
from msir.runtime.functions.shape import pad
from msir.runtime.functions.windows import Pads
from msir.runtime.tensor import Tensor, wrap
from msir.runtime.tensor.dispatch import apply


def unpacked_fields(packed: Tensor, bits: int) -> Tensor:
    """The fields of each byte from the lowest, as Int32 on a new last axis. Int8 holds signed ones."""
    wide, starts = packed.expand_dims(-1).astype(t.I32), np.arange(0, 8, bits, dtype=np.int32)
    if packed.dtype is t.U8:
        return (wide >> wrap(starts)) & (1 << bits) - 1
    # Widening has extended the sign of the highest field already.
    lifts = np.where(starts + bits == 8, 0, 32 - bits - starts).astype(np.int32)
    return (wide << wrap(lifts)) >> wrap(lifts + starts)


def integer_matmul(a: Tensor, b: Tensor, a_zero: Tensor | None, b_zero: Tensor | None) -> Tensor:
    """`(a - a_zero) @ (b - b_zero)` in Int32. A zero point is constant along the summed axis."""
    if b.ndim == 1:
        return integer_matmul(a, b.expand_dims(1), a_zero, b_zero).squeeze(-1)
    if a.ndim == 1:
        return integer_matmul(a.expand_dims(0), b, a_zero, b_zero).squeeze(-2)
    a, b = a.astype(t.I32), b.astype(t.I32)
    y = matmul(a, b)
    if a_zero is not None:
        y = y - a_zero.astype(t.I32) * _sums(b, b.ndim - 2)
    if b_zero is not None:
        y = y - b_zero.astype(t.I32) * _centred_sums(a, a_zero, a.ndim - 1)
    return y


def integer_convolve(
    x: Tensor,
    weight: Tensor,
    x_zero: Tensor | None,
    weight_zero: Tensor | None,
    strides: Shape,
    pads: Pads,
    dilations: Shape,
    groups: int,
) -> Tensor:
    """As `convolve` on `x - x_zero` and `weight - weight_zero`, in Int32.

    `x_zero` is a scalar, and `weight_zero` a scalar or a vector over the outputs.
    """
    if groups < 1 or weight.shape[0] % groups or x.shape[1] != weight.shape[1] * groups:
        raise ValueError(
            f"a weight of shape {weight.shape} does not fit an input of shape {x.shape} in {groups} group(s)"
        )
    count, (outputs, inputs, *sizes) = len(strides), weight.shape
    space = tuple(range(1, count + 1))
    image = x.transpose((0, *range(2, x.ndim), 1))
    image = pad(image, [(0, 0), *pads, (0, 0)], 0 if x_zero is None else x_zero)
    image = image.reshape((*image.shape[:-1], groups, inputs))
    patches = apply(
        ge.Windows, image, sizes=sizes, axes=space, strides=strides, dilations=dilations
    )
    patches = patches.astype(t.I32)
    filters = weight.reshape((groups, outputs // groups, inputs, *sizes)).astype(t.I32)
    position, offset = "xyz"[:count], "ijk"[:count]
    equation = f"n{position}gc{offset},goc{offset}->n{position}go"
    y = apply(ge.Contract, patches, filters, equation=equation)
    if x_zero is not None:
        totals = _sums(filters, *range(2, filters.ndim)).reshape(y.shape[-2:])
        y = y - x_zero.astype(t.I32) * totals
    if weight_zero is not None:
        totals = _centred_sums(patches, x_zero, *range(count + 2, patches.ndim))
        zeros = weight_zero.astype(t.I32).broadcast_to((outputs,)).reshape(y.shape[-2:])
        y = y - zeros * totals.reshape((*y.shape[:-1], 1))
    return y.reshape((*y.shape[:-2], outputs)).transpose((0, count + 1, *space))


def _sums(x: Tensor, *axes: int) -> Tensor:
    return apply(ge.ReduceSum, x, axes, keep_dims=True)


def _centred_sums(x: Tensor, zero: Tensor | None, *axes: int) -> Tensor:
    sums = _sums(x, *axes)
    return sums if zero is None else sums - zero.astype(t.I32) * prod(x.shape[at] for at in axes)
