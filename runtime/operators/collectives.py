"""The gradients of collectives: those of the sum of all processes' results."""

from collections.abc import Sequence

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.creation import zeros_like
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply, apply_all
from msir.runtime.tensor.rules import gradient


def _reduced(x: Tensor, group: str, reduction: str = "sum") -> Tensor:
    return apply(ge.HcomAllReduce, x, reduction=reduction, group=group, fusion=0)


def _share(total: Tensor, x: Tensor, reduction: str, group: str) -> Tensor:
    """The gradient of this process's `x`, from the `total` gradient of the reduction."""
    if reduction == "sum":
        return total
    if reduction != "prod":
        wins = (x == _reduced(x, group, reduction)).astype(t.I32)
        return total * wins.astype(x.dtype) / _reduced(wins, group).astype(x.dtype)
    is_zero = (x == 0).astype(t.I32)
    factor = where(x == 0, 1, x)
    others = _reduced(factor, group, "prod") / factor
    return total * where(_reduced(is_zero, group) > is_zero, 0, others)


@gradient(ge.HcomAllReduce)
def all_reduce_gradient(dy: Tensor, x: Tensor, reduction: str, group: str) -> Tensor:
    return _share(_reduced(dy, group), x, reduction, group)


@gradient(ge.HcomReduce)
def reduce_gradient(dy: Tensor, x: Tensor, root_rank: int, reduction: str, group: str) -> Tensor:
    (total,) = apply_all(ge.HcomBroadcast, (dy,), root_rank=root_rank, group=group)
    return _share(total, x, reduction, group)


@gradient(ge.HcomReduceScatter)
def reduce_scatter_gradient(
    dy: Tensor, x: Tensor, reduction: str, group: str, rank_size: int
) -> Tensor:
    total = apply(ge.HcomAllGather, dy, rank_size=rank_size, group=group)
    return _share(total, x, reduction, group)


@gradient(ge.HcomAllGather)
def all_gather_gradient(dy: Tensor, x: Tensor, rank_size: int, group: str) -> Tensor:
    part = apply(ge.HcomReduceScatter, dy, reduction="sum", group=group, rank_size=rank_size)
    return part.reshape(x.shape)


@gradient(ge.HcomBroadcast)
def broadcast_gradient(dy: Sequence[Tensor], root_rank: int, group: str) -> list[Tensor | None]:
    return [
        apply(ge.HcomReduce, each, root_rank=root_rank, reduction="sum", group=group)
        if each.dtype.is_float
        else None
        for each in dy
    ]


@gradient(ge.HcomAllToAll)
def all_to_all_gradient(dy: Tensor, group: str) -> Tensor:
    return apply(ge.HcomAllToAll, dy, group=group)


@gradient(ge.HcomSend)
def send_gradient(x: Tensor, group: str, sr_tag: int, dest_rank: int) -> Tensor:
    """The complement of the tag keeps a gradient apart from the values that go the same way."""
    attrs = dict(group=group, sr_tag=~sr_tag, src_rank=dest_rank)
    return apply(ge.HcomReceive, None, formats=None, shape=x.shape, dtype=x.dtype, **attrs)


@gradient(ge.HcomReceive)
def receive_gradient(dy: Tensor, x: Tensor, group: str, sr_tag: int, src_rank: int) -> Tensor:
    apply(ge.HcomSend, dy, group=group, sr_tag=~sr_tag, dest_rank=src_rank)
    return zeros_like(x)
