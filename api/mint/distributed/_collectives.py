"""Collectives over one process: each result is that process's own contribution."""

from collections.abc import Sequence
from typing import Any, TypeVar

from msir import ops
from msir.mint.distributed._group import check_ranks
from msir.runtime.tensor import Tensor

__all__ = [
    "all_gather", "all_gather_into_tensor", "all_gather_object", "all_reduce", "all_to_all",
    "all_to_all_single", "barrier", "broadcast", "broadcast_object_list", "gather", "reduce",
    "reduce_scatter", "reduce_scatter_tensor", "scatter",
]  # fmt: skip

Item = TypeVar("Item")


class _Work:
    def wait(self) -> None:
        """The collective had finished when it returned."""


def _finished(async_op: bool) -> _Work | None:
    return _Work() if async_op else None


def _only(items: Sequence[Item]) -> Item:
    if len(items) != 1:
        raise ValueError(f"msir runs as one process, so the list needs one item, got {len(items)}")
    return items[0]


def _check_reduction(op: str) -> None:
    if op not in ("sum", "prod", "min", "max"):
        raise ValueError(f"op must be sum, prod, min or max, got {op!r}")


def _copied(target: Tensor, source: Tensor, async_op: bool) -> _Work | None:
    ops.assign(target, source.reshape(target.shape))
    return _finished(async_op)


def barrier(
    group: str | None = None, async_op: bool = False, device_ids: Any = None
) -> _Work | None:
    return _finished(async_op)


def broadcast(
    tensor: Tensor, src: int, group: str | None = None, async_op: bool = False
) -> _Work | None:
    check_ranks(src)
    return _finished(async_op)


def broadcast_object_list(
    object_list: list[Any], src: int = 0, group: str | None = None, device: Any = None
) -> None:
    check_ranks(src)


def all_reduce(
    tensor: Tensor, op: str = "sum", group: str | None = None, async_op: bool = False
) -> _Work | None:
    _check_reduction(op)
    return _finished(async_op)


def reduce(
    tensor: Tensor, dst: int, op: str = "sum", group: str | None = None, async_op: bool = False
) -> _Work | None:
    check_ranks(dst)
    return all_reduce(tensor, op, group, async_op)


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: str | None = None, async_op: bool = False
) -> _Work | None:
    return _copied(_only(tensor_list), tensor, async_op)


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: str | None = None, async_op: bool = False
) -> _Work | None:
    return _copied(output_tensor, input_tensor, async_op)


def all_gather_object(object_list: list[Any], obj: Any, group: str | None = None) -> None:
    _only(object_list)
    object_list[0] = obj


def gather(
    tensor: Tensor,
    gather_list: Sequence[Tensor],
    dst: int = 0,
    group: str | None = None,
    async_op: bool = False,
) -> _Work | None:
    check_ranks(dst)
    return _copied(_only(gather_list), tensor, async_op)


def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor],
    src: int = 0,
    group: str | None = None,
    async_op: bool = False,
) -> _Work | None:
    check_ranks(src)
    return _copied(tensor, _only(scatter_list), async_op)


def reduce_scatter(
    output: Tensor,
    input_list: Sequence[Tensor],
    op: str = "sum",
    group: str | None = None,
    async_op: bool = False,
) -> _Work | None:
    return reduce_scatter_tensor(output, _only(input_list), op, group, async_op)


def reduce_scatter_tensor(
    output: Tensor, input: Tensor, op: str = "sum", group: str | None = None, async_op: bool = False
) -> _Work | None:
    _check_reduction(op)
    return _copied(output, input, async_op)


def all_to_all(
    output_tensor_list: Sequence[Tensor],
    input_tensor_list: Sequence[Tensor],
    group: str | None = None,
    async_op: bool = False,
) -> _Work | None:
    return _copied(_only(output_tensor_list), _only(input_tensor_list), async_op)


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: str | None = None,
    async_op: bool = False,
) -> _Work | None:
    for sizes in (output_split_sizes, input_split_sizes):
        if sizes and _only(sizes) != input.shape[0]:
            raise ValueError(f"split sizes of {sizes} do not cover shape {input.shape}")
    return _copied(output, input, async_op)
