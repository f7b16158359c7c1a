"""What optimizers share."""

from collections.abc import Iterable, Sequence

from msir import ops
from msir.dialects.dtypes import F32, I32
from msir.nn.cell import Cell
from msir.runtime.parameter import Parameter, ParameterTuple
from msir.runtime.tensor import Tensor

__all__ = ["Optimizer"]


class Optimizer(Cell):
    """Called with a gradient for each of `parameters`, it updates them in place."""

    def __init__(
        self,
        learning_rate: float,
        parameters: Iterable[Parameter],
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(auto_prefix=False)
        self.parameters = ParameterTuple(parameters)
        if not self.parameters or learning_rate < 0 or weight_decay < 0 or loss_scale <= 0:
            raise ValueError(
                "an optimizer needs Parameters, a positive loss_scale, and no negative learning_rate or weight_decay"
            )
        self.learning_rate = Parameter(
            Tensor(learning_rate, F32), "learning_rate", requires_grad=False
        )
        self.global_step = Parameter(Tensor([0], I32), "global_step", requires_grad=False)
        self.weight_decay, self.loss_scale = weight_decay, loss_scale

    def _state(self, prefix: str) -> ParameterTuple:
        return ParameterTuple(
            Parameter(ops.zeros_like(p), f"{prefix}.{p.name}", requires_grad=False)
            for p in self.parameters
        )

    def _begin_step(self, gradients: Sequence[Tensor]) -> list[Tensor]:
        """Count a step, and give the gradients unscaled and with decay, which spares `beta` and `gamma`."""
        if len(gradients) != len(self.parameters):
            raise ValueError(f"expected {len(self.parameters)} gradients, got {len(gradients)}")
        ops.assign_add(self.global_step, 1)
        unscaled = [g if self.loss_scale == 1 else g / self.loss_scale for g in gradients]
        decays = (
            self.weight_decay and "beta" not in p.name and "gamma" not in p.name
            for p in self.parameters
        )
        return [
            g + self.weight_decay * p if decay else g
            for g, p, decay in zip(unscaled, self.parameters, decays)
        ]
