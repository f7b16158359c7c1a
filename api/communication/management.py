"""Process groups, with a world size of 1."""

import os
from collections.abc import Sequence
from typing import Any

__all__ = [
    "GlobalComm", "HCCL_WORLD_COMM_GROUP", "MCCL_WORLD_COMM_GROUP", "NCCL_WORLD_COMM_GROUP",
    "create_group", "destroy_group", "get_group_rank_from_world_rank", "get_group_size",
    "get_local_rank", "get_local_rank_size", "get_process_group_ranks", "get_rank",
    "get_world_rank_from_group_rank", "init", "release",
]  # fmt: skip

HCCL_WORLD_COMM_GROUP, NCCL_WORLD_COMM_GROUP = "hccl_world_group", "nccl_world_group"
MCCL_WORLD_COMM_GROUP = "mccl_world_group"
_LAUNCHERS = ("RANK_SIZE", "MS_WORKER_NUM", "OMPI_COMM_WORLD_SIZE")


class GlobalComm:
    WORLD_COMM_GROUP = HCCL_WORLD_COMM_GROUP
    INITED = False


def init(backend_name: str | None = None) -> None:
    """Initialise a group of one process. Under a multi-process launcher this is an error."""
    for variable in _LAUNCHERS:
        if os.environ.get(variable, "1") != "1":
            raise NotImplementedError(
                f"msir runs as one process, but {variable} is {os.environ[variable]}"
            )
    GlobalComm.INITED = True


def release() -> None:
    GlobalComm.INITED = False


def get_rank(group: str = HCCL_WORLD_COMM_GROUP) -> int:
    return 0


def get_group_size(group: str = HCCL_WORLD_COMM_GROUP) -> int:
    return 1


get_local_rank, get_local_rank_size = get_rank, get_group_size


def _only_rank(rank: int) -> int:
    if rank != 0:
        raise NotImplementedError(f"msir runs as one process, so there is no rank {rank}")
    return rank


def create_group(group: str, rank_ids: Sequence[int], options: Any = None) -> None:
    """Every group is this process alone, so there is nothing to record."""
    if list(map(_only_rank, rank_ids)) != [0]:
        raise ValueError(f"a group needs each of its ranks once, got {rank_ids}")


def destroy_group(group: str) -> None:
    """A group holds no resources."""


def get_process_group_ranks(group: str = HCCL_WORLD_COMM_GROUP) -> list[int]:
    return list(range(get_group_size(group)))


def get_world_rank_from_group_rank(group: str, group_rank_id: int) -> int:
    return _only_rank(group_rank_id)


def get_group_rank_from_world_rank(world_rank_id: int, group: str) -> int:
    return _only_rank(world_rank_id)
