"""Normalisations. The variance is the mean square about the mean, which does not cancel."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType, Shape
from msir.dialects.ge.inference import channel_axis, layout_of
from msir.dialects.ge.shapes import normal_axis, permutation
from msir.dialects.symbolic import identical, maximum
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import full
from msir.runtime.functions.promotion import as_tensor, widened
from msir.runtime.functions.shape import pad
from msir.runtime.operators.axes import along, other_axes, total
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.rules import composite, gradient


def _count(x: Tensor, axes: Sequence[int]) -> int:
    return prod(x.shape[axis] for axis in axes)


def _mean(x: Tensor, axes: Sequence[int]) -> Tensor:
    return total(x, axes) / _count(x, axes)


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    mean = _mean(x, axes)
    return mean, _mean(f.square(x - mean), axes)


def _inverse_deviation(variance: Tensor, epsilon: float) -> Tensor:
    return apply(ge.Rsqrt, variance + epsilon)


class _Channels(NamedTuple):
    """The channel axis of `x`, and the dtype that its statistics have."""

    axis: int
    others: Shape
    dtype: DType

    @classmethod
    def of(cls, node: ge.Node, x: Tensor) -> "_Channels":
        axis = channel_axis(node, "x", x.shape)
        return cls(axis, other_axes(x.ndim, axis), t.F32 if x.dtype in t.HALF else x.dtype)

    def spread(self, vector: Tensor) -> Tensor:
        return along(vector.astype(self.dtype), self.axis, len(self.others) + 1)

    def sum(self, x: Tensor) -> Tensor:
        return total(x, self.others, keep_dims=False)


def _bessel(count: int, dtype: DType) -> Tensor:
    return (as_tensor(count, t.F64) / maximum(count - 1, 1)).astype(dtype)


@composite(ge.BatchNorm)
def batch_norm(
    node: ge.Node,
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    epsilon: float,
    is_training: bool,
    exponential_avg_factor: float,
) -> list[Tensor]:
    channels, wide = _Channels.of(node, x), widened(x)
    given = [tensor.astype(channels.dtype) for tensor in node.operands[3:]]
    if is_training:
        mean, variance = (moment.reshape(scale.shape) for moment in _moments(wide, channels.others))
    else:
        mean, variance = given
    rstd = _inverse_deviation(variance, epsilon)
    y = (wide - channels.spread(mean)) * channels.spread(rstd * scale) + channels.spread(offset)
    y, unused = y.astype(x.dtype), full(1, 0, channels.dtype)
    if not is_training:
        return [y, mean, variance, mean, variance, unused]
    statistics = [mean, variance * _bessel(_count(x, channels.others), channels.dtype)]
    if (share := exponential_avg_factor) != 1:
        statistics = [old * (1 - share) + new * share for old, new in zip(given, statistics)]
    return [y, *statistics, mean, rstd, unused]


def _batch_gradients(
    channels: _Channels,
    dy: Tensor,
    x: Tensor,
    gain: Tensor,
    mean: Tensor,
    rstd: Tensor,
    is_training: bool,
    dmean: Tensor | int = 0,
    dvariance: Tensor | int = 0,
) -> list[Tensor]:
    """The gradients of `x`, `scale` and `offset`, computed from two sums.

    `dmean` and `dvariance` are the gradients of the batch statistics from uses other than `y`.
    """
    dy, centred = widened(dy), widened(x) - channels.spread(mean)
    doffset, dscale = channels.sum(dy), channels.sum(dy * centred) * rstd
    dx = dy * channels.spread(gain)
    if is_training:
        count = _count(x, channels.others)
        slope = (2 * dvariance - gain * rstd * dscale) / count
        level = (dmean - gain * doffset) / count
        dx = dx + centred * channels.spread(slope) + channels.spread(level)
    return [dx.astype(x.dtype), dscale.astype(channels.dtype), doffset]


@gradient(ge.BatchNorm)
def batch_norm_gradient(
    node: ge.Node,
    dy: Sequence[Tensor],
    y: Sequence[Tensor],
    x: Tensor,
    scale: Tensor,
    epsilon: float,
    is_training: bool,
    exponential_avg_factor: float,
) -> list[Tensor]:
    channels, mean = _Channels.of(node, x), y[3]
    if not is_training:
        rstd = _inverse_deviation(y[4], epsilon)
        dx, dscale, doffset = _batch_gradients(channels, dy[0], x, rstd * scale, mean, rstd, False)
        dmean, dvariance = -doffset * rstd * scale, -0.5 * dscale * rstd * rstd * scale
        return [dx, dscale, doffset, dmean + dy[1] + dy[3], dvariance + dy[2] + dy[4]]
    rstd, share = y[4], exponential_avg_factor
    dmean = dy[1] * share + dy[3]
    correction = _bessel(_count(x, channels.others), channels.dtype)
    dvariance = dy[2] * (share * correction) - 0.5 * dy[4] * rstd * rstd * rstd
    gradients = _batch_gradients(
        channels, dy[0], x, rstd * scale, mean, rstd, True, dmean, dvariance
    )
    return [*gradients, dy[1] * (1 - share), dy[2] * (1 - share)][: len(node.operands)]


@composite(ge.BatchNormGrad)
def batch_norm_grad(
    node: ge.Node,
    y_backprop: Tensor,
    x: Tensor,
    scale: Tensor,
    reserve_space_1: Tensor,
    reserve_space_2: Tensor,
    epsilon: float,
    is_training: bool,
) -> list[Tensor]:
    channels = _Channels.of(node, x)
    spread = reserve_space_2.astype(channels.dtype)
    rstd = spread if is_training else _inverse_deviation(spread, epsilon)
    gradients = _batch_gradients(
        channels, y_backprop, x, rstd * scale, reserve_space_1, rstd, is_training
    )
    return [*gradients, *[full(0, 0, channels.dtype)] * 2]


def _normalized(
    x: Tensor, axes: Sequence[int], gamma: Tensor, beta: Tensor, epsilon: float
) -> list[Tensor]:
    """The result, the mean and the variance."""
    wide = widened(x)
    mean, variance = _moments(wide, axes)
    unit = (wide - mean) * _inverse_deviation(variance, epsilon)
    y = unit * gamma.astype(wide.dtype) + beta.astype(wide.dtype)
    return [value.astype(x.dtype) for value in (y, mean, variance)]


@composite(ge.LayerNorm)
def layer_norm(
    x: Tensor, gamma: Tensor, beta: Tensor, begin_norm_axis: int, epsilon: float
) -> list[Tensor]:
    return _normalized(x, range(normal_axis(begin_norm_axis, x.ndim), x.ndim), gamma, beta, epsilon)


@composite(ge.LayerNormGrad)
def layer_norm_grad(
    dy: Tensor, x: Tensor, variance: Tensor, mean: Tensor, gamma: Tensor
) -> list[Tensor]:
    axes, leading, dy = ge.LayerNormGrad.axes(mean.shape), range(x.ndim - gamma.ndim), widened(dy)
    epsilon = next(attr.default for attr in ge.LayerNorm.attrs if attr.name == "epsilon")
    rstd = _inverse_deviation(widened(variance), epsilon)
    unit, scaled = (widened(x) - mean) * rstd, dy * gamma
    dx = rstd * (scaled - _mean(scaled, axes) - unit * _mean(scaled * unit, axes))
    return [
        dx.astype(x.dtype),
        *(total(term, leading, keep_dims=False).astype(gamma.dtype) for term in (dy * unit, dy)),
    ]


@composite(ge.RmsNorm)
def rms_norm(x: Tensor, gamma: Tensor, epsilon: float) -> list[Tensor]:
    wide = widened(x)
    rstd = _inverse_deviation(_mean(wide * wide, range(x.ndim - gamma.ndim, x.ndim)), epsilon)
    return [(wide * rstd * gamma.astype(wide.dtype)).astype(x.dtype), rstd]


@composite(ge.RmsNormGrad)
def rms_norm_grad(dy: Tensor, x: Tensor, rstd: Tensor, gamma: Tensor) -> list[Tensor]:
    first, dy = x.ndim - gamma.ndim, widened(dy)
    unit, scaled = widened(x) * rstd, dy * gamma
    dx = rstd * (scaled - unit * _mean(scaled * unit, range(first, x.ndim)))
    return [dx.astype(x.dtype), total(dy * unit, range(first), keep_dims=False).astype(dy.dtype)]


@composite(ge.GroupNorm)
def group_norm(
    node: ge.Node, x: Tensor, gamma: Tensor, beta: Tensor, num_groups: int, eps: float
) -> list[Tensor]:
    axis = channel_axis(node, "x", x.shape)
    groups = num_groups, x.shape[axis] // num_groups
    grouped = x.reshape((*x.shape[:axis], *groups, *x.shape[axis + 1 :]))
    gamma, beta = (
        vector.reshape((*groups, *[1] * (x.ndim - axis - 1))) for vector in (gamma, beta)
    )
    y, *moments = _normalized(grouped, other_axes(grouped.ndim, 0, axis), gamma, beta, eps)
    return [y.reshape(x.shape), *(moment.reshape(x.shape[0], num_groups) for moment in moments)]


@composite(ge.InstanceNorm)
def instance_norm(
    node: ge.Node, x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float
) -> list[Tensor]:
    channels = _Channels.of(node, x)
    return _normalized(
        x, channels.others[1:], channels.spread(gamma), channels.spread(beta), epsilon
    )


@composite(ge.LRN)
def local_response_norm(
    node: ge.Node,
    x: Tensor,
    depth_radius: int,
    bias: float,
    alpha: float,
    beta: float,
    norm_region: str,
) -> Tensor:
    if identical(x.size, 0):
        return x
    letters = "C" if norm_region == "ACROSS_CHANNELS" else "HW"
    axes = permutation(layout_of(node, "x", x.shape), letters)
    wide, ones, sizes = widened(x), [1] * len(axes), [2 * depth_radius + 1] * len(axes)
    pads = [(depth_radius, depth_radius) if axis in axes else (0, 0) for axis in range(4)]
    squares = pad(wide * wide, pads)
    near = apply(ge.Windows, squares, sizes=sizes, axes=axes, strides=ones, dilations=ones)
    sums = total(near, range(4, near.ndim), keep_dims=False)
    return (wide * (bias + alpha * sums) ** -beta).astype(x.dtype)
