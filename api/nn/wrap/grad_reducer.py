"""Combining the gradients of all processes, of which there is one."""

from typing import Any

from msir.nn.cell import Cell

__all__ = ["DistributedGradReducer"]


class DistributedGradReducer(Cell):
    """The sum or the mean over one process: the gradients as they are."""

    def __init__(
        self,
        parameters: Any,
        mean: bool | None = None,
        degree: int | None = None,
        fusion_type: int = 1,
        group: str = "hccl_world_group",
    ) -> None:
        super().__init__(auto_prefix=False)
        if degree not in (None, 1):
            raise NotImplementedError(f"msir runs as one process, but degree is {degree}")

    def construct(self, grads: Any) -> Any:
        return grads
