"""Normalising activations, and clipping gradients by their norm."""

from math import prod
from typing import Any

from msir.dialects import ge
from msir.ops.function._linalg import vector_norm
from msir.runtime import control
from msir.runtime.dispatch import apply
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.creation import as_shape
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.windows import per_channel, windows
from msir.runtime.tensor import Axis, Tensor, overwrite

__all__ = [
    "batch_norm", "clip_by_global_norm", "clip_by_norm", "group_norm", "layer_norm", "lrn",
    "rms_norm",
]  # fmt: skip


def _moments(x: Tensor, axes: Axis) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance, in at least float32, with the axes kept."""
    wide = widened(x)
    mean = wide.mean(axes, True)
    return mean, f.square(wide - mean).mean(axes, True)


def _standardised(
    x: Tensor, mean: Tensor, variance: Tensor, eps: Any, weight: Tensor | None, bias: Tensor | None
) -> Tensor:
    y = (widened(x) - mean) * (1 / f.sqrt(variance + eps))
    y = y if weight is None else y * weight
    return (y if bias is None else y + bias).astype(x.dtype)


def _by_channel(x: Tensor, *values: Tensor | None) -> list[Tensor | None]:
    return [None if value is None else per_channel(value, x) for value in values]


def batch_norm(
    input_x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Tensor:
    """Training moves the running statistics by `momentum` towards those of the batch."""
    x = input_x
    mean, variance = (widened(per_channel(value, x)) for value in (running_mean, running_var))
    if training:
        mean, variance = _moments(x, (0, *range(2, x.ndim)))
        count = x.size // max(x.shape[1], 1)
        for running, seen in (
            (running_mean, mean),
            (running_var, variance * (count / max(count - 1, 1))),
        ):
            moved = running * (1 - momentum) + seen.flatten() * momentum
            overwrite(running, apply(ge.StopGradient, moved.astype(running.dtype)))
    return _standardised(x, mean, variance, eps, *_by_channel(x, weight, bias))


def layer_norm(
    input: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: Any = 1e-5,
) -> Tensor:
    shape = as_shape(normalized_shape)
    if input.shape[-len(shape) :] != shape:
        raise ValueError(f"layer_norm needs a shape that ends in {shape}, got {input.shape}")
    return _standardised(input, *_moments(input, tuple(range(-len(shape), 0))), eps, weight, bias)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: Any = 1e-5,
) -> Tensor:
    if input.ndim < 2 or num_groups < 1 or input.shape[1] % num_groups:
        raise ValueError(
            f"the channels of shape {input.shape} do not divide into {num_groups} groups"
        )
    batch, channels, *space = input.shape
    width = channels // num_groups
    moments = _moments(input.reshape((batch, num_groups, width, prod(space))), (2, 3))
    mean, variance = (
        moment.broadcast_to((batch, num_groups, width, 1)).reshape(
            (batch, channels, *[1] * len(space))
        )
        for moment in moments
    )
    return _standardised(input, mean, variance, eps, *_by_channel(input, weight, bias))


def rms_norm(x: Tensor, gamma: Tensor, epsilon: Any = 1e-6) -> tuple[Tensor, Tensor]:
    """The result, and the reciprocal of the root mean square."""
    wide = widened(x)
    scale = 1 / f.sqrt(f.square(wide).mean(tuple(range(-gamma.ndim, 0)), True) + epsilon)
    return (wide * scale * gamma).astype(x.dtype), scale


def lrn(
    x: Tensor,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
    norm_region: str = "ACROSS_CHANNELS",
) -> Tensor:
    if norm_region != "ACROSS_CHANNELS":
        raise ValueError(f"norm_region must be 'ACROSS_CHANNELS', got {norm_region!r}")
    squares = f.square(widened(x)).swapaxes(1, -1)
    near = windows(squares, (2 * depth_radius + 1,), (1,), [(depth_radius, depth_radius)], (1,))
    return (x * (bias + alpha * near.sum(-1).swapaxes(1, -1)) ** -beta).astype(x.dtype)


def clip_by_global_norm(x: Any, clip_norm: Any = 1.0, use_norm: None = None) -> tuple[Tensor, ...]:
    """Scale Tensors alike, so that the 2-norm of all their elements is at most `clip_norm`."""
    if use_norm is not None:
        raise ValueError("use_norm must be None")
    if isinstance(clip_norm, int | float) and clip_norm <= 0:
        raise ValueError(f"clip_norm must be positive, got {clip_norm}")
    total = f.sqrt(sum(f.square(widened(part)).sum() for part in x))
    scale = clip_norm / f.where(total > clip_norm, total, clip_norm)
    return tuple((part * scale).astype(part.dtype) for part in x)


def clip_by_norm(
    x: Any, max_norm: Any, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Any:
    if isinstance(x, Tensor):
        return clip_by_norm([x], max_norm, norm_type, error_if_nonfinite)[0]
    total = vector_norm(
        shapes.stack([vector_norm(widened(part), norm_type) for part in x]), norm_type
    )
    if error_if_nonfinite:
        control.check(total < float("inf"), RuntimeError, "cannot clip by a norm of {0}", total)
    scale = f.minimum(max_norm / (total + 1e-6), 1)
    return type(x)((part * scale).astype(part.dtype) for part in x)
