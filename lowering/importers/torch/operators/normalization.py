"""Normalisations. Each also gives the statistics that its backward operator takes."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.dialects.symbolic import maximum
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.torch.operators.reduction import norm
from msir.lowering.importers.torch.table import pullback, rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import full
from msir.runtime.functions.promotion import widened
from msir.runtime.operators.axes import along, other_axes, total
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

Optional = Tensor | None


def _mean(x: Tensor, axes: Sequence[int]) -> Tensor:
    return total(x, axes) / prod(x.shape[axis] for axis in axes)


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    mean = _mean(x, axes)
    return mean, _mean(f.square(x - mean), axes)


def _rstd(variance: Tensor, eps: float) -> Tensor:
    return apply(ge.Rsqrt, variance + eps)


def _affine(x: Tensor, weight: Optional, bias: Optional) -> Tensor:
    x = x if weight is None else x * weight.astype(x.dtype)
    return x if bias is None else x + bias.astype(x.dtype)


def _by_channel(x: Tensor, *vectors: Optional) -> list[Any]:
    return [None if v is None else along(v.astype(x.dtype), 1, x.ndim) for v in vectors]


def _input_gradient(dunit: Tensor, unit: Tensor, rstd: Tensor, axes: Sequence[int]) -> Tensor:
    """From the gradient of `unit`, which is the input with a mean of 0 and a variance of 1."""
    return rstd * (dunit - _mean(dunit, axes) - unit * _mean(dunit * unit, axes))


def _wanted(mask: Sequence[bool], *gradients: Tensor) -> list[Optional]:
    return [dx if is_wanted else None for is_wanted, dx in zip(mask, gradients)]


@rule("native_layer_norm")
def layer_norm(
    x: Tensor, shape: Shape, weight: Optional = None, bias: Optional = None, eps: float = 1e-5
) -> list[Tensor]:
    wide = widened(x)
    mean, variance = _moments(wide, range(x.ndim - len(shape), x.ndim))
    rstd = _rstd(variance, eps)
    return [_affine((wide - mean) * rstd, weight, bias), mean, rstd]


rule("layer_norm")(lambda x, *options: layer_norm(x, *options[:4])[0])


@rule("native_layer_norm_backward")
def layer_norm_backward(
    dy: Tensor,
    x: Tensor,
    shape: Shape,
    mean: Tensor,
    rstd: Tensor,
    weight: Optional,
    bias: Optional,
    mask: Sequence[bool],
) -> list[Optional]:
    first, dy, rstd = x.ndim - len(shape), widened(dy), widened(rstd)
    unit = (widened(x) - widened(mean)) * rstd
    dx = _input_gradient(_affine(dy, weight, None), unit, rstd, range(first, x.ndim))
    return _wanted(mask, dx, *(total(term, range(first), False) for term in (dy * unit, dy)))


@rule("rms_norm")
def rms_norm(x: Tensor, shape: Shape, weight: Optional = None, eps: float | None = None) -> Tensor:
    wide = widened(x)
    eps = float(np.finfo(wide.dtype.numpy).eps) if eps is None else eps
    squares = _mean(wide * wide, range(x.ndim - len(shape), x.ndim))
    return _affine(wide * _rstd(squares, eps), weight, None)


def _in_groups(x: Tensor, groups: int) -> Tensor:
    return widened(x).reshape((x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))


def _group_norm(
    x: Tensor, groups: int, weight: Optional = None, bias: Optional = None, eps: float = 1e-5
) -> list[Tensor]:
    grouped = _in_groups(x, groups)
    mean, variance = _moments(grouped, range(2, grouped.ndim))
    rstd = _rstd(variance, eps)
    unit = ((grouped - mean) * rstd).reshape(x.shape)
    y = _affine(unit, *_by_channel(unit, weight, bias))
    return [y, *(moment.reshape((x.shape[0], groups)) for moment in (mean, rstd))]


rule("group_norm")(lambda x, *options: _group_norm(x, *options[:4])[0])


@rule("native_group_norm")
def group_norm(x: Tensor, weight: Optional, bias: Optional, *sizes: Any) -> list[Tensor]:
    *_, groups, eps = sizes
    return _group_norm(x, groups, weight, bias, eps)


@rule("native_group_norm_backward")
def group_norm_backward(
    dy: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Optional, *sizes: Any
) -> list[Optional]:
    *_, groups, mask = sizes
    grouped, dy = _in_groups(x, groups), widened(dy)
    mean, rstd = (widened(m).reshape((*m.shape, *[1] * (x.ndim - 1))) for m in (mean, rstd))
    unit, dunit = (grouped - mean) * rstd, _affine(dy, *_by_channel(dy, weight, None))
    dx = _input_gradient(_in_groups(dunit, groups), unit, rstd, range(2, grouped.ndim))
    sums = (total(term, other_axes(x.ndim, 1), False) for term in (dy * unit.reshape(x.shape), dy))
    return _wanted(mask, dx.reshape(x.shape), *sums)


@rule("instance_norm")
def instance_norm(
    x: Tensor,
    weight: Optional,
    bias: Optional,
    mean: Optional,
    variance: Optional,
    uses_input: bool,
    momentum: float,
    eps: float,
    uses_cudnn: bool,
) -> Any:
    if not uses_input:
        return batch_norm(x, weight, bias, mean, variance, False, momentum, eps)[0]
    if mean is not None:
        raise unsupported("updating running statistics", "export the model in eval() mode")
    return _group_norm(x, x.shape[1], weight, bias, eps)[0]


@rule("_native_batch_norm_legit_functional")
def batch_norm(
    x: Tensor,
    weight: Optional,
    bias: Optional,
    running_mean: Any,
    running_variance: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> list[Any]:
    """The result, the batch's mean and `rstd`, and the next running statistics."""
    wide, axes = widened(x), other_axes(x.ndim, 1)
    if training:
        mean, variance = (moment.reshape(x.shape[1:2]) for moment in _moments(wide, axes))
    else:
        mean, variance = running_mean.astype(wide.dtype), running_variance.astype(wide.dtype)
    rstd = _rstd(variance, eps)
    centre, *affine = _by_channel(wide, mean, _affine(rstd, weight, None), bias)
    y = _affine(wide - centre, *affine)
    if not training:
        return [y, *[full((0,), 0.0)] * 2, running_mean, running_variance]
    count = prod(x.shape[axis] for axis in axes)
    updated = (
        None if old is None else widened(old) * (1 - momentum) + new * momentum
        for old, new in [
            (running_mean, mean),
            (running_variance, variance * count / maximum(count - 1, 1)),
        ]
    )
    return [y, mean, rstd, *updated]


@rule("_native_batch_norm_legit_no_training")
def batch_norm_in_inference(x: Tensor, *options: Any) -> list[Any]:
    weight, bias, mean, variance, momentum, eps = options
    return batch_norm(x, weight, bias, mean, variance, False, momentum, eps)[:3]


@rule("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(
    x: Tensor, weight: Optional, bias: Optional, training: bool, momentum: float, eps: float
) -> list[Any]:
    return batch_norm(x, weight, bias, None, None, training, momentum, eps)[:3]


# These also write to the running statistics, which `aliases` makes a node of its own.
rule("batch_norm")(lambda x, *options: batch_norm(x, *options[:7])[0])
rule("native_batch_norm _native_batch_norm_legit")(lambda x, *options: batch_norm(x, *options)[:3])


@rule("native_batch_norm_backward")
def batch_norm_backward(
    dy: Tensor,
    x: Tensor,
    weight: Optional,
    running_mean: Any,
    running_variance: Any,
    mean: Any,
    rstd: Any,
    training: bool,
    eps: float,
    mask: Sequence[bool],
) -> list[Optional]:
    dy, axes = widened(dy), other_axes(x.ndim, 1)
    if not training:
        mean, rstd = running_mean, _rstd(widened(running_variance), eps)
    mean, rstd, weight = _by_channel(dy, mean, rstd, weight)
    unit, gain = (widened(x) - mean) * rstd, _affine(rstd, weight, None)
    dx = _input_gradient(dy, unit, gain, axes) if training else dy * gain
    return _wanted(mask, dx, *(total(term, axes).reshape(x.shape[1:2]) for term in (dy * unit, dy)))


@rule("_weight_norm")
def weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    """The axis -1 stands for the norm of the whole."""
    axes = None if dim == -1 else other_axes(v.ndim, dim % v.ndim)
    return v * (g / (abs(v) if axes == () else norm(v, 2, axes, True, result=v.dtype)))


@rule("_weight_norm_interface_backward")
def weight_norm_backward(
    dy: Tensor, v: Tensor, g: Tensor, norms: Tensor, dim: int
) -> Sequence[Tensor]:
    return pullback(lambda v, g: weight_norm(v, g, dim), dy, v, g)
