"""Process groups."""

from collections.abc import Sequence
from typing import Any

from msir.communication import management
from msir.communication.management import GlobalComm
from msir.runtime.distributed.launch import described_job, process_count
from msir.runtime.distributed.world import WORLD, group_ranks

__all__ = [
    "destroy_process_group", "get_process_group_ranks", "get_rank", "get_world_size",
    "init_process_group", "is_available", "is_initialized", "new_group",
]  # fmt: skip


def rank_in(group: str | None, rank: int) -> int:
    """The place in `group` of a rank of the world."""
    ranks = group_ranks(group or WORLD)
    if rank not in ranks:
        members = f"the only rank is {ranks[0]}" if len(ranks) == 1 else f"the ranks are {[*ranks]}"
        raise ValueError(f"in this group {members}, got {rank}")
    return ranks.index(rank)


def init_process_group(
    backend: str = "hccl",
    init_method: str | None = None,
    timeout: Any = None,
    world_size: int = -1,
    rank: int = -1,
    store: Any = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: Any = None,
) -> None:
    """MPI's launcher brings the processes together, so the arguments that say how have no effect."""
    if world_size > 0 and world_size != process_count():
        raise NotImplementedError(f"this job has {described_job()}, but world_size is {world_size}")
    management.init(backend)
    if rank >= 0 and rank != get_rank():
        raise ValueError(f"MPI gave this process rank {get_rank()}, but rank is {rank}")


def destroy_process_group(group: str | None = None) -> None:
    if group in (None, WORLD):
        management.release()
    elif group is not None:
        management.destroy_group(group)


def new_group(
    ranks: Sequence[int] | None = None,
    timeout: Any = None,
    backend: str | None = None,
    pg_options: Any = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
) -> str:
    members = sorted(rank_in(None, rank) for rank in ranks or get_process_group_ranks())
    management.create_group(name := f"group_of_rank_{'_'.join(map(str, members))}", members)
    return name


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return GlobalComm.INITED


def get_rank(group: str | None = None) -> int:
    return management.get_rank(group or WORLD)


def get_world_size(group: str | None = None) -> int:
    return management.get_group_size(group or WORLD)


def get_process_group_ranks(group: str | None = None) -> list[int]:
    return management.get_process_group_ranks(group or WORLD)
