"""Process groups, with a world size of 1."""

import os

__all__ = [
    "HCCL_WORLD_COMM_GROUP",
    "NCCL_WORLD_COMM_GROUP",
    "GlobalComm",
    "get_group_size",
    "get_local_rank",
    "get_local_rank_size",
    "get_rank",
    "init",
    "release",
]

HCCL_WORLD_COMM_GROUP, NCCL_WORLD_COMM_GROUP = "hccl_world_group", "nccl_world_group"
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
