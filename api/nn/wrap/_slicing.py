"""Cells that run a network on slices of their inputs."""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any

from msir import ops
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import call

__all__ = ["MicroBatchInterleaved", "TimeDistributed"]


class TimeDistributed(Cell):
    """Applies `layer` to each step along `time_axis`, or to all at once, folded into `reshape_with_axis`."""

    def __init__(
        self, layer: Callable[..., Any], time_axis: int, reshape_with_axis: int | None = None
    ) -> None:
        super().__init__()
        if not callable(layer):
            raise TypeError(
                f"TimeDistributed wraps a Cell or a Primitive, got {type(layer).__name__}"
            )
        self.layer, self.time_axis, self.reshape_with_axis = layer, time_axis, reshape_with_axis

    def construct(self, inputs: Tensor) -> Tensor:
        time = self.time_axis % inputs.ndim
        if self.reshape_with_axis is None:
            return ops.stack([call(self.layer, step) for step in ops.unstack(inputs, time)], time)
        other = self.reshape_with_axis % inputs.ndim
        if other == time:
            raise ValueError(f"time_axis and reshape_with_axis must differ, but both are {time}")
        at = other - (time < other)
        x = ops.moveaxis(inputs, time, at + 1)
        y = call(self.layer, x.reshape(*x.shape[:at], -1, *x.shape[at + 2 :]))
        return ops.moveaxis(
            y.reshape(*y.shape[:at], *x.shape[at : at + 2], *y.shape[at + 1 :]), at + 1, time
        )


class MicroBatchInterleaved(Cell):
    """The sum of the network's results for `interleave_num` equal parts of the batch."""

    def __init__(self, network: Cell, interleave_num: int = 2) -> None:
        super().__init__(auto_prefix=False)
        _checks.sizes(interleave_num=interleave_num)
        self.network, self.interleave_num = network, interleave_num

    def construct(self, *inputs: Tensor) -> Any:
        count = self.interleave_num
        if any(x.shape[0] % count for x in inputs):
            raise ValueError(f"a batch of {inputs[0].shape[0]} has no {count} equal parts")
        parts = zip(*(ops.unstack(x.reshape(count, -1, *x.shape[1:])) for x in inputs))
        return reduce(add, (call(self.network, *part) for part in parts))
