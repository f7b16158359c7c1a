"""Normalisations."""

import math
from collections.abc import Sequence
from typing import Any

from msir import ops
from msir.communication.management import create_group
from msir.dialects.dtypes import F32, DType
from msir.dialects.symbolic import minimum
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.nn.layer import _window
from msir.nn.layer._weights import weight
from msir.ops.function._normalization import _sync_batch_norm
from msir.runtime.distributed.world import WORLD, group_rank, group_size
from msir.runtime.tensor import Tensor

__all__ = [
    "LRN",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "GroupNorm",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LayerNorm",
    "SyncBatchNorm",
]


def _check_channels(cell: Cell, x: Tensor, channels: int) -> None:
    if x.shape[1:2] != (channels,):
        raise ValueError(
            f"{cell.cls_name} expected {channels} channels on axis 1, got shape {x.shape}"
        )


class _BatchNorm(Cell):
    """`momentum` weights the old moving statistics."""

    _ranks: tuple[int, ...]
    _group: str | None = None
    """The processes that share their statistics."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones",
        use_batch_statistics: bool | None = None,
        data_format: str = "NCHW",
        dtype: DType = F32,
    ) -> None:
        super().__init__()
        _checks.sizes(num_features=num_features)
        _checks.fractions(momentum=momentum)
        _checks.one_of(("NCHW", "NHWC"), data_format=data_format)
        self.num_features, self.eps, self.format = num_features, eps, data_format
        # As in MindSpore, the attribute is the weight of the new statistics.
        self.momentum, self.use_batch_statistics = 1 - momentum, use_batch_statistics
        shape = (num_features,)
        self.moving_mean = weight("mean", moving_mean_init, shape, dtype, trained=False)
        self.moving_variance = weight("variance", moving_var_init, shape, dtype, trained=False)
        self.gamma = weight("gamma", gamma_init, shape, dtype, trained=affine)
        self.beta = weight("beta", beta_init, shape, dtype, trained=affine)

    def construct(self, x: Tensor) -> Tensor:
        _checks.rank(self, x, *self._ranks)
        layout = self.format if x.ndim == 4 else "NCHW"
        x = _window.channels_first(x, layout)
        _check_channels(self, x, self.num_features)
        from_batch = self.use_batch_statistics
        if from_batch is None:
            from_batch = self.training
        running, affine = (self.moving_mean, self.moving_variance), (self.gamma, self.beta)
        if from_batch and self._group is not None:
            y = _sync_batch_norm(x, running, *affine, self.momentum, self.eps, self._group)
        else:
            y = ops.batch_norm(x, *running, *affine, from_batch, self.momentum, self.eps)
        return _window.in_format(y, layout)

    def extend_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, momentum={1 - self.momentum:g}"


class BatchNorm1d(_BatchNorm):
    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    _ranks = (4,)


class BatchNorm3d(Cell):
    """Its Parameters belong to a child, `bn2d`, which is how checkpoints name them."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones",
        use_batch_statistics: bool | None = None,
        dtype: DType = F32,
    ) -> None:
        super().__init__()
        self.bn2d = BatchNorm2d(
            num_features,
            eps,
            momentum,
            affine,
            gamma_init,
            beta_init,
            moving_mean_init,
            moving_var_init,
            use_batch_statistics,
            dtype=dtype,
        )

    def construct(self, x: Tensor) -> Any:
        _checks.rank(self, x, 5)
        batch, channels, depth, height, width = x.shape
        return self.bn2d(x.reshape(batch, channels, depth * height, width)).reshape(x.shape)


class SyncBatchNorm(_BatchNorm):
    """It takes the statistics of all processes, or of the list of `process_groups` that has this one."""

    _ranks = (2, 3, 4)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones",
        use_batch_statistics: bool | None = None,
        process_groups: Any = None,
        dtype: DType = F32,
    ) -> None:
        super().__init__(
            num_features,
            eps,
            momentum,
            affine,
            gamma_init,
            beta_init,
            moving_mean_init,
            moving_var_init,
            use_batch_statistics,
            dtype=dtype,
        )
        if group_size() > 1:
            self._group = WORLD if process_groups is None else _own_group(process_groups)


def _own_group(lists: Sequence[Sequence[int]]) -> str:
    if sorted(rank for ranks in lists for rank in ranks) != [*range(group_size())]:
        raise ValueError(f"process_groups must have each of {group_size()} ranks once, got {lists}")
    ranks = sorted(next(ranks for ranks in lists if group_rank() in ranks))
    create_group(name := f"sync_batch_norm_{'_'.join(map(str, ranks))}", ranks)
    return name


class _InstanceNorm(Cell):
    """It always uses the input's own statistics. `momentum` weights the new ones."""

    _rank: int

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        dtype: DType = F32,
    ) -> None:
        super().__init__()
        _checks.sizes(num_features=num_features)
        _checks.fractions(momentum=momentum)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        shape = (num_features,)
        self.moving_mean = weight("mean", "zeros", shape, dtype, trained=False)
        self.moving_variance = weight("variance", "ones", shape, dtype, trained=False)
        self.gamma = weight("gamma", gamma_init, shape, dtype, trained=affine)
        self.beta = weight("beta", beta_init, shape, dtype, trained=affine)

    def construct(self, x: Tensor) -> Tensor:
        _checks.rank(self, x, self._rank)
        _check_channels(self, x, self.num_features)
        if self.training:
            cells = ops.stop_gradient(x).astype(self.moving_mean.dtype)
            cells = cells.reshape(*x.shape[:2], math.prod(x.shape[2:]))
            variance = cells.var(2, ddof=minimum(cells.shape[2] - 1, 1))
            for moving, seen in (self.moving_mean, cells.mean(2)), (self.moving_variance, variance):
                ops.assign_add(moving, (seen.mean(0) - moving) * self.momentum)
        return ops.group_norm(x, self.num_features, self.gamma, self.beta, self.eps)


class InstanceNorm1d(_InstanceNorm):
    _rank = 3


class InstanceNorm2d(_InstanceNorm):
    _rank = 4


class InstanceNorm3d(_InstanceNorm):
    _rank = 5


class GroupNorm(Cell):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        dtype: DType = F32,
    ) -> None:
        super().__init__()
        _checks.sizes(num_groups=num_groups, num_channels=num_channels)
        if num_channels % num_groups:
            raise ValueError(f"{num_channels} channels do not divide into {num_groups} groups")
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        self.gamma = weight("gamma", gamma_init, (num_channels,), dtype, trained=affine)
        self.beta = weight("beta", beta_init, (num_channels,), dtype, trained=affine)

    def construct(self, x: Tensor) -> Tensor:
        _check_channels(self, x, self.num_channels)
        return ops.group_norm(x, self.num_groups, self.gamma, self.beta, self.eps)


class LayerNorm(Cell):
    """Normalises the axes from `begin_norm_axis` on, and scales those from `begin_params_axis` on."""

    def __init__(
        self,
        normalized_shape: Sequence[int],
        begin_norm_axis: int = -1,
        begin_params_axis: int = -1,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        epsilon: float = 1e-7,
        dtype: DType = F32,
    ) -> None:
        super().__init__()
        if not isinstance(normalized_shape, tuple | list):
            raise TypeError(f"normalized_shape must be a tuple or a list, got {normalized_shape!r}")
        self.normalized_shape, self.epsilon = normalized_shape, epsilon
        self.begin_norm_axis, self.begin_params_axis = begin_norm_axis, begin_params_axis
        self.gamma = weight("gamma", gamma_init, tuple(normalized_shape), dtype)
        self.beta = weight("beta", beta_init, tuple(normalized_shape), dtype)
        # Subclasses written for MindSpore call this with their own arrangement of the input.
        self.layer_norm = ops.LayerNorm(begin_norm_axis, begin_params_axis, epsilon)

    def construct(self, input_x: Tensor) -> Tensor:
        normalised = input_x.shape[self.begin_norm_axis :]
        scaled = input_x.shape[self.begin_params_axis :]
        if scaled != self.gamma.shape or not normalised:
            raise ValueError(
                f"LayerNorm of shape {self.gamma.shape} from axis {self.begin_params_axis} does not fit an input of shape {input_x.shape}"
            )
        if normalised == scaled:
            return ops.layer_norm(input_x, normalised, self.gamma, self.beta, self.epsilon)
        standard = ops.layer_norm(input_x, normalised, eps=self.epsilon)
        return (standard * self.gamma + self.beta).astype(input_x.dtype)

    def extend_repr(self) -> str:
        return f"{self.normalized_shape}, epsilon={self.epsilon}"


class LRN(Cell):
    """Local response normalisation, over `depth_radius` channels on each side."""

    def __init__(
        self,
        depth_radius: int = 5,
        bias: float = 1.0,
        alpha: float = 1.0,
        beta: float = 0.5,
        norm_region: str = "ACROSS_CHANNELS",
    ) -> None:
        super().__init__()
        _checks.one_of(("ACROSS_CHANNELS",), norm_region=norm_region)
        self.depth_radius, self.bias, self.alpha, self.beta = depth_radius, bias, alpha, beta

    def construct(self, input_x: Tensor) -> Tensor:
        return ops.lrn(input_x, self.depth_radius, self.bias, self.alpha, self.beta)
