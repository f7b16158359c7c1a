"""Collectives on Tensors. In a group of one process most are a copy, and leave no operator."""

from collections.abc import Sequence

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType, Shape
from msir.dialects.ge.shapes import normal_axis, with_extent
from msir.dialects.symbolic import require_equal
from msir.runtime.distributed.world import WORLD, group_size
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.arithmetic import fmod
from msir.runtime.functions.promotion import as_tensor, widened
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply, apply_all

REDUCTIONS = ("sum", "prod", "min", "max", "avg")


def checked_reduction(op: str) -> str:
    if op not in REDUCTIONS:
        raise ValueError(f"op must be one of {', '.join(REDUCTIONS)}, got {op!r}")
    return op


def checked_rank(rank: int, group: str) -> int:
    if not 0 <= rank < (size := group_size(group)):
        raise ValueError(f"the group '{group}' has {size} process(es), so there is no rank {rank}")
    return rank


def _reduced(operator: type[ge.Collective], x: Tensor, op: str, group: str, **attrs: int) -> Tensor:
    x, size = as_tensor(x), group_size(group)
    if checked_reduction(op) and size == 1:
        return x.copy()
    if op == "avg":
        return _average(operator, x, group, **attrs)
    numbers = x.astype(t.I32) if x.dtype is t.BOOL else x
    return apply(operator, numbers, formats=None, reduction=op, group=group, **attrs).astype(
        x.dtype
    )


def _average(operator: type[ge.Collective], x: Tensor, group: str, **attrs: int) -> Tensor:
    """The sum is wider than `x`, which it could overflow. Integers round towards zero."""
    size, is_narrow_integer = group_size(group), x.dtype.is_integer and x.dtype.bits < 64
    wide = x.astype(t.I64) if is_narrow_integer or x.dtype is t.BOOL else widened(x)
    total = _reduced(operator, wide, "sum", group, **attrs)
    mean = (total - fmod(total, size)) // size if x.dtype.is_integer else total / size
    return mean.astype(x.dtype)


def all_reduce(x: Tensor, op: str = "sum", group: str = WORLD, fusion: int = 0) -> Tensor:
    return _reduced(ge.HcomAllReduce, x, op, group, fusion=fusion)


def reduce(x: Tensor, root: int, op: str = "sum", group: str = WORLD) -> Tensor:
    return _reduced(ge.HcomReduce, x, op, group, root_rank=checked_rank(root, group))


def reduce_scatter(x: Tensor, op: str = "sum", group: str = WORLD) -> Tensor:
    return _reduced(ge.HcomReduceScatter, x, op, group, rank_size=group_size(group))


def all_gather(x: Tensor, group: str = WORLD) -> Tensor:
    x, size = as_tensor(x), group_size(group)
    if size == 1:
        return x.reshape(x.shape or (1,)).copy()
    return apply(ge.HcomAllGather, x, rank_size=size, group=group)


def broadcast(xs: Sequence[Tensor], root: int, group: str = WORLD) -> tuple[Tensor, ...]:
    checked_rank(root, group)
    if group_size(group) == 1 or not xs:
        return tuple(x.copy() for x in xs)
    return apply_all(ge.HcomBroadcast, tuple(xs), root_rank=root, group=group)


def all_to_all(x: Tensor, split_axis: int = 0, concat_axis: int = 0, group: str = WORLD) -> Tensor:
    """Cut `x` into a part for each process, and join the parts that come back."""
    size, (cut, joined) = (
        group_size(group),
        (normal_axis(a, x.ndim) for a in (split_axis, concat_axis)),
    )
    if not require_equal(x.shape[cut] % size, 0):
        raise ValueError(f"cannot cut axis {cut} of shape {x.shape} into {size} parts")
    if size == 1:
        return x.copy()
    part = with_extent(x.shape, cut, x.shape[cut] // size)
    parts = x.reshape((*part[:cut], size, *part[cut:]))
    parts = shapes.transpose(parts, (cut, *range(cut), *range(cut + 1, parts.ndim)))
    parts = apply(ge.HcomAllToAll, parts, group=group)
    parts = shapes.transpose(parts, (*range(1, joined + 1), 0, *range(joined + 1, parts.ndim)))
    return parts.reshape(with_extent(part, joined, size * part[joined]))


def _checked_tag(tag: int) -> int:
    """The negative tags carry gradients."""
    if tag < 0:
        raise ValueError(f"a tag must be 0 or more, got {tag}")
    return tag


def send(x: Tensor, rank: int, tag: int = 0, group: str = WORLD) -> Tensor:
    attrs = dict(group=group, sr_tag=_checked_tag(tag), dest_rank=checked_rank(rank, group))
    return apply(ge.HcomSend, x, formats=None, **attrs)


def receive(
    shape: Shape, dtype: DType, rank: int, tag: int = 0, group: str = WORLD, x: Tensor | None = None
) -> Tensor:
    attrs = dict(group=group, sr_tag=_checked_tag(tag), src_rank=checked_rank(rank, group))
    return apply(ge.HcomReceive, x, formats=None, shape=tuple(shape), dtype=dtype, **attrs)


def barrier(group: str = WORLD) -> None:
    if group_size(group) > 1:
        apply_all(ge.HcomBarrier, group=group)
