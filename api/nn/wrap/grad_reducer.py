"""Combining the gradients of all processes."""

from collections.abc import Iterable
from typing import Any

from msir.context import get_auto_parallel_context
from msir.nn.cell import Cell
from msir.runtime.distributed.world import WORLD, group_size
from msir.runtime.functions import collectives
from msir.runtime.parameter import Parameter
from msir.runtime.shards import shard_of
from msir.runtime.tensor.trees import refilled, tensors_in

__all__ = ["DistributedGradReducer"]


def _broadcast_if_asked(parameters: Iterable[Parameter], group: str = WORLD) -> None:
    """With `parameter_broadcast`, every process takes the values of rank 0."""
    if get_auto_parallel_context("parameter_broadcast") and group_size(group) > 1:
        shared = [p for p in parameters if not p.layerwise_parallel and not shard_of(p)]
        for parameter, value in zip(shared, collectives.broadcast(shared, 0, group)):
            parameter.set_data(value)


class DistributedGradReducer(Cell):
    """The sum of each gradient over a group, divided by `degree` if `mean` is set.

    The gradient of a Parameter that is `layerwise_parallel` stays this process's own.
    """

    def __init__(
        self,
        parameters: Any,
        mean: bool | None = None,
        degree: int | None = None,
        fusion_type: int = 1,
        group: str = WORLD,
    ) -> None:
        super().__init__(auto_prefix=False)
        if group_size() == 1 and degree not in (None, 1):
            raise NotImplementedError(f"this job has one process, but degree is {degree}")
        self.degree = group_size(group) if degree is None else degree
        if self.degree < 1:
            raise ValueError(f"degree must be 1 or more, got {degree}")
        self.mean = get_auto_parallel_context("gradients_mean") if mean is None else mean
        self.fusion_type, self.group = fusion_type, group
        if group_size(group) > 1:
            parameters = [*parameters]
            self.allreduce_filter = tuple(not p.layerwise_parallel for p in parameters)
            _broadcast_if_asked(parameters, group)

    def construct(self, grads: Any) -> Any:
        if group_size(self.group) == 1:
            return grads
        own = tensors_in(grads)
        if len(own) != len(self.allreduce_filter):
            raise ValueError(f"expected {len(self.allreduce_filter)} gradients, got {len(own)}")
        totals = [
            collectives.all_reduce(x, "sum", self.group, self.fusion_type) if is_shared else x
            for x, is_shared in zip(own, self.allreduce_filter)
        ]
        # The divisions come last, since using a total ends a run of reductions that can be fused.
        if self.mean:
            pairs = zip(totals, self.allreduce_filter)
            totals = [x / self.degree if is_shared else x for x, is_shared in pairs]
        return refilled(grads, totals)
