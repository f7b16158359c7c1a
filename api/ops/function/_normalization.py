"""Normalising activations, and clipping gradients by their norm."""

from collections.abc import Sequence
from math import prod
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType, Shape
from msir.ops.function._linalg import vector_norm
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.creation import as_shape, full
from msir.runtime.functions.promotion import as_tensor, widened
from msir.runtime.functions.sync_norm import normalised_together
from msir.runtime.functions.windows import per_channel
from msir.runtime.tensor import Tensor, control, overwrite
from msir.runtime.tensor.dispatch import apply, apply_all
from msir.runtime.tensor.fusion import fused

__all__ = [
    "batch_norm", "clip_by_global_norm", "clip_by_norm", "group_norm", "layer_norm", "lrn",
    "rms_norm",
]  # fmt: skip


def _affine(weight: Tensor | None, bias: Tensor | None, shape: Shape, dtype: DType) -> list[Tensor]:
    return [
        full(shape, neutral, dtype) if given is None else as_tensor(given, dtype)
        for given, neutral in ((weight, 1), (bias, 0))
    ]


def batch_norm(
    input_x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Training moves the running statistics by `momentum` towards those of the batch."""
    if input_x.ndim < 2:
        raise ValueError(f"batch_norm needs a batch and a channel axis, got shape {input_x.shape}")
    dtype, running = t.F64 if input_x.dtype is t.F64 else t.F32, (running_mean, running_var)
    batch, channels, *space = input_x.shape
    y, *seen = apply_all(
        ge.BatchNorm,
        input_x if input_x.ndim == 4 else input_x.reshape(batch, channels, 1, prod(space)),
        *_affine(weight, bias, (channels,), dtype),
        *(None if training else as_tensor(statistic, dtype) for statistic in running),
        epsilon=float(eps),
        data_format="NCHW",
        is_training=bool(training),
    )
    if training:
        for old, new in zip(running, seen):
            overwrite(old, _moved(old, new, momentum))
    return y.reshape(input_x.shape)


def _sync_batch_norm(
    x: Tensor,
    running: Sequence[Tensor | None],
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: Any,
    eps: float,
    group: str,
) -> Tensor:
    """`batch_norm` in training, over the batches of all the processes of `group`."""
    y, *seen = normalised_together(x, eps, group)
    for old, new in zip(running, seen):
        if old is not None:
            overwrite(old, _moved(old, new, momentum))
    scale, shift = (per_channel(each, x) for each in _affine(weight, bias, x.shape[1:2], y.dtype))
    return (y * scale + shift).astype(x.dtype)


@fused
def _moved(old: Tensor, new: Tensor, momentum: Any) -> Tensor:
    moved = old * (1 - momentum) + new.reshape(old.shape) * momentum
    return apply(ge.StopGradient, moved.astype(old.dtype))


def layer_norm(
    input: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    shape, x = as_shape(normalized_shape), widened(input)
    if x.shape[-len(shape) :] != shape:
        raise ValueError(f"layer_norm needs a shape that ends in {shape}, got {x.shape}")
    first = x.ndim - len(shape)
    affine = (part.broadcast_to(shape) for part in _affine(weight, bias, shape, x.dtype))
    y, _, _ = apply_all(
        ge.LayerNorm, x, *affine, begin_norm_axis=first, begin_params_axis=first, epsilon=float(eps)
    )
    return y.astype(input.dtype)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    if input.ndim < 2 or num_groups < 1 or input.shape[1] % num_groups:
        raise ValueError(
            f"the channels of shape {input.shape} do not divide into {num_groups} groups"
        )
    batch, channels, *space = input.shape
    x = widened(input if input.ndim == 4 else input.reshape(batch, channels, 1, prod(space)))
    y, _, _ = apply_all(
        ge.GroupNorm,
        x,
        *_affine(weight, bias, (channels,), x.dtype),
        num_groups=num_groups,
        data_format="NCHW",
        eps=float(eps),
    )
    return y.reshape(input.shape).astype(input.dtype)


def rms_norm(x: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    """The result, and the reciprocal of the root mean square."""
    wide = widened(x)
    y, scale = apply_all(ge.RmsNorm, wide, as_tensor(gamma, wide.dtype), epsilon=float(epsilon))
    return y.astype(x.dtype), scale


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
    return apply(
        ge.LRN,
        x,
        formats={"x": "NCHW"},
        depth_radius=depth_radius,
        bias=float(bias),
        alpha=float(alpha),
        beta=float(beta),
    )


def clip_by_global_norm(x: Any, clip_norm: Any = 1.0, use_norm: None = None) -> Any:
    """Scale Tensors alike, so that the 2-norm of all their elements is at most `clip_norm`."""
    if isinstance(x, Tensor):
        return clip_by_global_norm([x], clip_norm, use_norm)[0]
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
    norms = shapes.stack([vector_norm(widened(part), norm_type) for part in x])
    total = vector_norm(norms, norm_type)
    if error_if_nonfinite:
        control.check(total < float("inf"), RuntimeError, "cannot clip by a norm of {0}", total)
    scale = f.minimum(max_norm / (total + 1e-6), 1)
    return type(x)((part * scale).astype(part.dtype) for part in x)
