"""Normalisations."""

from typing import Any

from msir.dialects.dtypes import F32, I64, DType
from msir.mint.nn import functional as F
from msir.nn import Cell, _checks
from msir.nn.layer._weights import weight
from msir.ops.function._normalization import _sync_batch_norm
from msir.runtime.distributed.world import WORLD, group_size
from msir.runtime.functions.creation import as_shape
from msir.runtime.tensor import Tensor

__all__ = [
    "BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "GroupNorm", "LayerNorm", "SyncBatchNorm",
]  # fmt: skip


class _BatchNorm(Cell):
    """`momentum` weights the new statistics. None makes the running ones a plain average."""

    _ranks: tuple[int, ...]
    _group: str | None = None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        _checks.sizes(num_features=num_features)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats, self.dtype = (
            affine,
            track_running_stats,
            dtype or F32,
        )
        shape, tracks = (num_features,), track_running_stats
        self.weight = weight("weight", 1, shape, self.dtype) if affine else None
        self.bias = weight("bias", 0, shape, self.dtype) if affine else None
        self.running_mean = self.running_var = self.num_batches_tracked = None
        if tracks:
            self.running_mean = weight("running_mean", 0, shape, self.dtype, trained=False)
            self.running_var = weight("running_var", 1, shape, self.dtype, trained=False)
            self.num_batches_tracked = weight("num_batches_tracked", 0, (), I64, trained=False)

    def construct(self, input: Tensor) -> Tensor:
        _checks.rank(self, input, *self._ranks)
        momentum: Any = self.momentum or 0
        running = self.running_mean, self.running_var
        if self.training and not self.track_running_stats:
            running = None, None
        elif self.training and self.num_batches_tracked is not None:
            count = self.num_batches_tracked.add_(1)
            momentum = 1 / count if self.momentum is None else momentum
        from_batch = self.training or self.running_mean is None
        if self.training and self._group is not None:
            affine = self.weight, self.bias
            return _sync_batch_norm(input, running, *affine, momentum, self.eps, self._group)
        return F.batch_norm(input, *running, self.weight, self.bias, from_batch, momentum, self.eps)

    def extend_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}"
        )


class BatchNorm1d(_BatchNorm):
    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    _ranks = (5,)


class SyncBatchNorm(_BatchNorm):
    _ranks = (2, 3, 4, 5)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: str | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, dtype)
        self.process_group = process_group
        self._group = (process_group or WORLD) if group_size() > 1 else None


class GroupNorm(Cell):
    """As in MindSpore, without `affine` the weight and the bias exist but are not trained."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        _checks.sizes(num_groups=num_groups, num_channels=num_channels)
        if num_channels % num_groups:
            raise ValueError(f"{num_channels} channels do not divide into {num_groups} groups")
        self.num_groups, self.num_channels, self.eps, self.affine = (
            num_groups,
            num_channels,
            eps,
            affine,
        )
        self.weight = weight("weight", 1, (num_channels,), dtype or F32, trained=affine)
        self.bias = weight("bias", 0, (num_channels,), dtype or F32, trained=affine)

    def construct(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extend_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}, eps={self.eps}, affine={self.affine}"


class LayerNorm(Cell):
    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        shape, dtype = as_shape(normalized_shape), dtype or F32
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine
        self.weight = weight("weight", 1, shape, dtype) if elementwise_affine else None
        self.bias = weight("bias", 0, shape, dtype) if elementwise_affine and bias else None

    def construct(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extend_repr(self) -> str:
        return (
            f"{self.normalized_shape}, eps={self.eps}, elementwise_affine={self.elementwise_affine}"
        )
