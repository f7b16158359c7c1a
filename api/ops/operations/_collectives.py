"""Primitives that communicate between processes."""

from collections.abc import Sequence

from msir.dialects.dtypes import DType
from msir.ops.primitive import Primitive
from msir.runtime.distributed.world import WORLD, group_rank, group_size
from msir.runtime.functions import collectives
from msir.runtime.tensor import Tensor

__all__ = [
    "AllGather", "AllReduce", "AlltoAll", "Barrier", "Broadcast", "Receive", "Reduce", "ReduceOp",
    "ReduceScatter", "Send",
]  # fmt: skip


class ReduceOp:
    """How the Tensors of several processes are combined."""

    SUM, MAX, MIN, PROD, AVG = "sum", "max", "min", "prod", "avg"


class _InGroup(Primitive):
    def __init__(self, group: str = WORLD) -> None:
        self.group = group

    @property
    def rank_size(self) -> int:
        return group_size(self.group)

    @property
    def rank(self) -> int:
        return group_rank(self.group)


class _Reducing(_InGroup):
    def __init__(self, op: str = ReduceOp.SUM, group: str = WORLD) -> None:
        self.op, self.group = collectives.checked_reduction(op), group


class AllReduce(_Reducing):
    """With `add_prim_attr("fusion", 1)`, compiled code may reduce several Tensors as one."""

    fusion = 0

    def __call__(self, input_x: Tensor) -> Tensor:
        return collectives.all_reduce(input_x, self.op, self.group, self.fusion)


class ReduceScatter(_Reducing):
    def __call__(self, input_x: Tensor) -> Tensor:
        return collectives.reduce_scatter(input_x, self.op, self.group)


class Reduce(_Reducing):
    """The processes other than `dest_rank` get zeros."""

    def __init__(self, dest_rank: int, op: str = ReduceOp.SUM, group: str = WORLD) -> None:
        super().__init__(op, group)
        self.dest_rank = dest_rank

    def __call__(self, input_x: Tensor) -> Tensor:
        return collectives.reduce(input_x, self.dest_rank, self.op, self.group)


class AllGather(_InGroup):
    def __call__(self, input_x: Tensor) -> Tensor:
        return collectives.all_gather(input_x, self.group)


class Broadcast(_InGroup):
    def __init__(self, root_rank: int, group: str = WORLD) -> None:
        self.root_rank, self.group = root_rank, group

    def __call__(self, input_x: Sequence[Tensor]) -> tuple[Tensor, ...]:
        if not isinstance(input_x, tuple | list):
            raise TypeError(f"Broadcast takes a tuple of Tensors, got {type(input_x).__name__}")
        return collectives.broadcast(input_x, self.root_rank, self.group)


class AlltoAll(_InGroup):
    def __init__(
        self, split_count: int, split_dim: int, concat_dim: int, group: str = WORLD
    ) -> None:
        self.split_count, self.split_dim, self.concat_dim = split_count, split_dim, concat_dim
        self.group = group

    def __call__(self, input_x: Tensor) -> Tensor:
        if self.split_count != self.rank_size:
            raise ValueError(f"split_count must be {self.rank_size}, got {self.split_count}")
        return collectives.all_to_all(input_x, self.split_dim, self.concat_dim, self.group)


class Send(_InGroup):
    """It gives a zero, through which the gradient of its input comes back in the same group."""

    def __init__(
        self, sr_tag: int, dest_rank: int, group: str = WORLD, group_back: str = WORLD
    ) -> None:
        self.sr_tag, self.dest_rank, self.group = sr_tag, dest_rank, group

    def __call__(self, input_x: Tensor) -> Tensor:
        return collectives.send(input_x, self.dest_rank, self.sr_tag, self.group)


class Receive(_InGroup):
    """Asking for the gradient of `input_x`, which is not read, sends that of the result back."""

    def __init__(
        self,
        sr_tag: int,
        src_rank: int,
        shape: Sequence[int],
        dtype: DType,
        group: str = WORLD,
        group_back: str = WORLD,
    ) -> None:
        self.sr_tag, self.src_rank, self.group = sr_tag, src_rank, group
        self.shape, self.dtype = tuple(shape), dtype

    def __call__(self, input_x: Tensor | None = None) -> Tensor:
        place = self.src_rank, self.sr_tag, self.group
        return collectives.receive(self.shape, self.dtype, *place, input_x)


class Barrier(_InGroup):
    def __call__(self) -> None:
        collectives.barrier(self.group)
