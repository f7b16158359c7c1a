"""Process groups, with a world size of 1."""

from collections.abc import Sequence
from typing import Any

from msir.communication import management
from msir.communication.management import GlobalComm

__all__ = [
    "destroy_process_group", "get_process_group_ranks", "get_rank", "get_world_size",
    "init_process_group", "is_available", "is_initialized", "new_group",
]  # fmt: skip


def check_ranks(*ranks: int) -> None:
    if any(ranks):
        raise ValueError(f"msir runs as one process, so the only rank is 0, got {max(ranks)}")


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
    """One process meets no other, so the arguments that say how to meet have no effect."""
    if world_size > 1:
        raise NotImplementedError(f"msir runs as one process, but world_size is {world_size}")
    check_ranks(max(rank, 0))
    management.init(backend)


def destroy_process_group(group: str | None = None) -> None:
    if group in (None, GlobalComm.WORLD_COMM_GROUP):
        management.release()


def new_group(
    ranks: Sequence[int] | None = None,
    timeout: Any = None,
    backend: str | None = None,
    pg_options: Any = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
) -> str:
    check_ranks(*ranks or ())
    return "group_of_rank_0"


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return GlobalComm.INITED


def get_rank(group: str | None = None) -> int:
    return management.get_rank()


def get_world_size(group: str | None = None) -> int:
    return management.get_group_size()


def get_process_group_ranks(group: str | None = None) -> list[int]:
    return [get_rank(group)]
