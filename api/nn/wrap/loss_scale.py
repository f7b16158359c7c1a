"""Training with a scaled loss, which keeps float16 gradients from vanishing."""

from functools import reduce
from operator import and_
from typing import Any

from msir import ops
from msir.common import Parameter, Tensor, float32, int32
from msir.lowering.python.library_control import unless
from msir.nn.cell import Cell
from msir.nn.wrap.cell_wrapper import TrainOneStepCell
from msir.ops.composite._mapping import HyperMap
from msir.runtime.functions.arithmetic import maximum, where
from msir.runtime.functions.collectives import all_reduce
from msir.runtime.tensor.graph import call
from msir.runtime.tensor.trees import tensors_in

__all__ = [
    "DynamicLossScaleUpdateCell",
    "FixedLossScaleUpdateCell",
    "TrainOneStepWithLossScaleCell",
]


def _all_finite(inputs: Any) -> Tensor:
    return reduce(and_, ((abs(x) < float("inf")).all() for x in tensors_in(inputs)), Tensor(True))


def grad_scale(scale: Tensor, grad: Tensor) -> Tensor:
    """Programs import it to map over their gradients."""
    return (grad / scale).astype(grad.dtype)


class FixedLossScaleUpdateCell(Cell):
    """Leaves the scale as it is."""

    def __init__(self, loss_scale_value: float) -> None:
        super().__init__()
        self.loss_scale_value = loss_scale_value

    def get_loss_scale(self) -> float:
        return self.loss_scale_value

    def construct(self, loss_scale: Parameter, overflow: Tensor) -> Tensor:
        return overflow


class DynamicLossScaleUpdateCell(FixedLossScaleUpdateCell):
    """Divides the scale on overflow, and multiplies it after `scale_window` steps without one."""

    def __init__(self, loss_scale_value: float, scale_factor: float, scale_window: int) -> None:
        super().__init__(loss_scale_value)
        self.scale_factor, self.scale_window = scale_factor, scale_window
        self.cur_iter = Parameter(Tensor(1, int32), "current_iterator_step", requires_grad=False)
        self.last_overflow_iter = Parameter(
            Tensor(0, int32), "last_overflow_iterator_step", requires_grad=False
        )

    def construct(self, loss_scale: Parameter, overflow: Tensor) -> Tensor:
        is_due = self.cur_iter - self.last_overflow_iter >= self.scale_window
        raised = where(is_due, loss_scale * self.scale_factor, loss_scale)
        loss_scale.set_data(where(overflow, maximum(loss_scale / self.scale_factor, 1.0), raised))
        self.last_overflow_iter.set_data(
            where(is_due | overflow, self.cur_iter, self.last_overflow_iter)
        )
        self.cur_iter.set_data(self.cur_iter + 1)
        return overflow


class TrainOneStepWithLossScaleCell(TrainOneStepCell):
    """Gives the loss, whether a gradient overflowed, and the scale. An overflow skips the update."""

    def __init__(self, network: Cell, optimizer: Any, scale_sense: Any) -> None:
        super().__init__(network, optimizer)
        if not isinstance(scale_sense, Cell | Tensor):
            raise TypeError(
                f"scale_sense must be a Cell or a Tensor, got {type(scale_sense).__name__}"
            )
        manager: Any = scale_sense if isinstance(scale_sense, Cell) else None
        scale = Tensor(scale_sense if manager is None else manager.get_loss_scale(), float32)
        if scale.size != 1:
            raise ValueError(f"scale_sense must have one element, got shape {scale.shape}")
        self.loss_scaling_manager = manager
        # Subclasses that check for overflow themselves expect these.
        self.hyper_map: Any = HyperMap()
        self.base, self.status = Tensor(1, float32), Tensor([0] * 8, int32)
        self.reduce_sum, self.reduce_all = ops.ReduceSum(), ops.ReduceAll()
        self.less_equal, self.equal, self.logic_not = ops.LessEqual(), ops.Equal(), ops.LogicalNot()
        self.allreduce, self.is_distributed, self.gpu_target = (
            ops.AllReduce(),
            self.reducer_flag,
            False,
        )
        self.scale_sense: Parameter = Parameter(scale, "scale_sense", requires_grad=False)

    def set_sense_scale(self, sens: Tensor) -> None:
        self.scale_sense.set_data(sens)

    def start_overflow_check(self, pre_cond: Any, compute_input: Any) -> tuple[bool, Any]:
        """There is no status register to clear: overflow is read off the gradients."""
        return False, compute_input

    def get_overflow_status(self, status: Any, compute_output: Any) -> Tensor:
        overflow = ~_all_finite(compute_output)
        return all_reduce(overflow, "max") if self.is_distributed else overflow

    def process_loss_scale(self, overflow: Tensor) -> Any:
        manager = self.loss_scaling_manager
        return overflow if manager is None else call(manager, self.scale_sense, overflow)

    def construct(self, *inputs: Any) -> Any:
        scale = self.scale_sense.copy()
        loss, scaled = self._loss_and_gradients(inputs, scale.reshape(()))
        gradients = tuple(grad_scale(scale.reshape(()), dw) for dw in scaled)
        overflow = call(self.get_overflow_status, False, gradients)

        def update() -> None:
            call(self.optimizer, gradients)

        unless(call(self.process_loss_scale, overflow), update)
        return loss, overflow, scale
