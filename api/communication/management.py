"""The processes of a job, and their groups."""

import os
from collections.abc import Sequence
from typing import Any

from msir.dialects.diagnostics import refusal
from msir.runtime.distributed import world
from msir.runtime.distributed.launch import process_count

__all__ = [
    "GlobalComm", "HCCL_WORLD_COMM_GROUP", "MCCL_WORLD_COMM_GROUP", "NCCL_WORLD_COMM_GROUP",
    "create_group", "destroy_group", "get_group_rank_from_world_rank", "get_group_size",
    "get_local_rank", "get_local_rank_size", "get_process_group_ranks", "get_rank",
    "get_world_rank_from_group_rank", "init", "release",
]  # fmt: skip

HCCL_WORLD_COMM_GROUP, NCCL_WORLD_COMM_GROUP, MCCL_WORLD_COMM_GROUP = world.WORLD_GROUPS
_OTHER_LAUNCHERS = ("RANK_SIZE", "MS_WORKER_NUM")


class GlobalComm:
    WORLD_COMM_GROUP = HCCL_WORLD_COMM_GROUP
    INITED = False


def init(backend_name: str | None = None) -> None:
    """Join the processes that MPI's launcher started. Every `backend_name` means MPI."""
    for variable in _OTHER_LAUNCHERS if process_count() == 1 else ():
        if os.environ.get(variable, "1") != "1":
            message = f"{variable} is {os.environ[variable]}, but MPI started only this process"
            raise refusal(NotImplementedError(message), "start the job with ms-run -n, or mpiexec")
    world.world()
    GlobalComm.INITED = True


def release() -> None:
    """MPI itself lasts until the process ends."""
    GlobalComm.INITED = False


def get_rank(group: str = HCCL_WORLD_COMM_GROUP) -> int:
    return world.group_rank(group)


def get_group_size(group: str = HCCL_WORLD_COMM_GROUP) -> int:
    return world.group_size(group)


def _local_ranks(group: str) -> list[int]:
    job = world.world()
    return [rank for rank in world.group_ranks(group) if job is None or rank in job.local_ranks]


def get_local_rank(group: str = HCCL_WORLD_COMM_GROUP) -> int:
    return _local_ranks(group).index(get_rank())


def get_local_rank_size(group: str = HCCL_WORLD_COMM_GROUP) -> int:
    return len(_local_ranks(group))


def _only_rank(rank: int) -> int:
    if rank != 0:
        raise NotImplementedError(f"this job has one process, so there is no rank {rank}")
    return rank


def create_group(group: str, rank_ids: Sequence[int], options: Any = None) -> None:
    """All its members must call this. In any other process it does nothing."""
    if job := world.world():
        job.create_group(group, rank_ids)
    elif list(map(_only_rank, rank_ids)) != [0]:
        raise ValueError(f"a group needs each of its ranks once, got {rank_ids}")


def destroy_group(group: str) -> None:
    if job := world.world():
        job.destroy_group(group)


def get_process_group_ranks(group: str = HCCL_WORLD_COMM_GROUP) -> list[int]:
    return [*world.group_ranks(group)]


def get_world_rank_from_group_rank(group: str, group_rank_id: int) -> int:
    if process_count() == 1:
        return _only_rank(group_rank_id)
    if not 0 <= group_rank_id < get_group_size(group):
        raise ValueError(f"the group '{group}' has no rank {group_rank_id}")
    return world.group_ranks(group)[group_rank_id]


def get_group_rank_from_world_rank(world_rank_id: int, group: str) -> int:
    if process_count() == 1:
        return _only_rank(world_rank_id)
    if world_rank_id not in world.group_ranks(group):
        raise ValueError(f"rank {world_rank_id} is not in the group '{group}'")
    return world.group_ranks(group).index(world_rank_id)
