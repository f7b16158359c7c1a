"""Collectives that write their results in place. `src` and `dst` are ranks of the world."""

from collections.abc import Sequence
from typing import Any, TypeVar

from msir import ops
from msir.dialects.diagnostics import refusal
from msir.mint.distributed._group import get_rank, get_world_size, rank_in
from msir.mint.distributed._handles import Receipt, Work
from msir.runtime.distributed.collectives import gather_objects
from msir.runtime.distributed.world import WORLD
from msir.runtime.functions import collectives as c
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import current_graph

__all__ = [
    "all_gather", "all_gather_into_tensor", "all_gather_object", "all_reduce", "all_to_all",
    "all_to_all_single", "barrier", "broadcast", "broadcast_object_list", "gather", "irecv",
    "isend", "recv", "reduce", "reduce_scatter", "reduce_scatter_tensor", "scatter", "send",
]  # fmt: skip

Item = TypeVar("Item")


def _one_each(items: Sequence[Item], group: str | None) -> Sequence[Item]:
    if len(items) != get_world_size(group):
        raise ValueError(
            f"the list needs one item for each of {get_world_size(group)} process(es), "
            f"got {len(items)}"
        )
    return items


def _written(targets: Sequence[Tensor], sources: Sequence[Tensor], async_op: bool) -> Work | None:
    for target, source in zip(targets, sources):
        ops.assign(target, source.reshape(target.shape))
    return Work() if async_op else None


def _rows(x: Tensor) -> list[Tensor]:
    return [x[at] for at in range(len(x))]


def _objects(value: Any, group: str | None) -> list[Any]:
    if current_graph() is not None and get_world_size(group) > 1:
        error = NotImplementedError("a graph cannot exchange Python objects")
        raise refusal(error, "exchange them outside the compiled function")
    return gather_objects(value, group or WORLD)


def barrier(
    group: str | None = None, async_op: bool = False, device_ids: Any = None
) -> Work | None:
    c.barrier(group or WORLD)
    return _written((), (), async_op)


def broadcast(
    tensor: Tensor, src: int, group: str | None = None, async_op: bool = False
) -> Work | None:
    return _written([tensor], c.broadcast([tensor], rank_in(group, src), group or WORLD), async_op)


def broadcast_object_list(
    object_list: list[Any], src: int = 0, group: str | None = None, device: Any = None
) -> None:
    root = rank_in(group, src)
    object_list[:] = _objects([*object_list] if get_rank() == src else None, group)[root]


def all_reduce(
    tensor: Tensor, op: str = "sum", group: str | None = None, async_op: bool = False
) -> Work | None:
    return _written([tensor], [c.all_reduce(tensor, op, group or WORLD)], async_op)


def reduce(
    tensor: Tensor, dst: int, op: str = "sum", group: str | None = None, async_op: bool = False
) -> Work | None:
    total = c.reduce(tensor, rank_in(group, dst), op, group or WORLD)
    return _written([tensor] * (get_rank() == dst), [total], async_op)


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: str | None = None, async_op: bool = False
) -> Work | None:
    targets = _one_each(tensor_list, group)
    return _written(targets, _rows(c.all_gather(tensor[None], group or WORLD)), async_op)


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: str | None = None, async_op: bool = False
) -> Work | None:
    return _written([output_tensor], [c.all_gather(input_tensor, group or WORLD)], async_op)


def all_gather_object(object_list: list[Any], obj: Any, group: str | None = None) -> None:
    _one_each(object_list, group)
    object_list[:] = _objects(obj, group)


def gather(
    tensor: Tensor,
    gather_list: Sequence[Tensor],
    dst: int = 0,
    group: str | None = None,
    async_op: bool = False,
) -> Work | None:
    is_root = get_rank(group) == rank_in(group, dst)
    targets = _one_each(gather_list, group) if is_root else ()
    return _written(targets, _rows(c.all_gather(tensor[None], group or WORLD)), async_op)


def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor],
    src: int = 0,
    group: str | None = None,
    async_op: bool = False,
) -> Work | None:
    root, own = rank_in(group, src), get_rank(group)
    parts = _one_each(scatter_list, group) if own == root else [tensor] * get_world_size(group)
    return _written(
        [tensor], [c.all_to_all(ops.stack(parts), group=group or WORLD)[root]], async_op
    )


def reduce_scatter(
    output: Tensor,
    input_list: Sequence[Tensor],
    op: str = "sum",
    group: str | None = None,
    async_op: bool = False,
) -> Work | None:
    parts = ops.stack(_one_each(input_list, group))
    return reduce_scatter_tensor(output, parts, op, group, async_op)


def reduce_scatter_tensor(
    output: Tensor, input: Tensor, op: str = "sum", group: str | None = None, async_op: bool = False
) -> Work | None:
    return _written([output], [c.reduce_scatter(input, op, group or WORLD)], async_op)


def all_to_all(
    output_tensor_list: Sequence[Tensor],
    input_tensor_list: Sequence[Tensor],
    group: str | None = None,
    async_op: bool = False,
) -> Work | None:
    """The inputs must have one shape."""
    targets, parts = _one_each(output_tensor_list, group), _one_each(input_tensor_list, group)
    return _written(targets, _rows(c.all_to_all(ops.stack(parts), group=group or WORLD)), async_op)


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: str | None = None,
    async_op: bool = False,
) -> Work | None:
    for sizes in (output_split_sizes, input_split_sizes):
        if sizes and any(n * len(sizes) != input.shape[0] for n in _one_each(sizes, group)):
            raise ValueError(f"split sizes of {sizes} do not cut shape {input.shape} evenly")
    return _written([output], [c.all_to_all(input, group=group or WORLD)], async_op)


def send(tensor: Tensor, dst: int = 0, group: str | None = None, tag: int = 0) -> None:
    c.send(tensor, rank_in(group, dst), tag, group or WORLD)


def isend(tensor: Tensor, dst: int = 0, group: str | None = None, tag: int = 0) -> Work:
    send(tensor, dst, group, tag)
    return Work()


def recv(tensor: Tensor, src: int = 0, group: str | None = None, tag: int = 0) -> int:
    irecv(tensor, src, group, tag).wait()
    return 0


def irecv(tensor: Tensor, src: int = 0, group: str | None = None, tag: int = 0) -> Work:
    return Receipt(tensor, (rank_in(group, src), tag, group or WORLD))
