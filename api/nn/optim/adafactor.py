"""Adafactor, which keeps the second moment of a matrix by its rows and columns."""

from collections.abc import Callable, Iterable
from typing import Any

from msir import ops
from msir.dialects.dtypes import F16, F32
from msir.nn import _checks
from msir.nn.optim.optimizer import Gradients, Optimizer, _blend, _decayed, _stored
from msir.runtime.functions.promotion import widened
from msir.runtime.parameter import Parameter, ParameterTuple
from msir.runtime.tensor import Tensor

__all__ = ["AdaFactor"]


def _root_mean_square(x: Tensor) -> Tensor:
    return ops.sqrt(ops.square(widened(x)).mean())


class AdaFactor(Optimizer):
    """With `relative_step` the rate follows from the step. `compression` keeps the first moment in float16."""

    _can_shard = False

    _spared_names = ()

    def __init__(
        self,
        params: Iterable[Any],
        learning_rate: Any = None,
        eps: tuple[float, float] = (1e-30, 1e-3),
        clip_threshold: float = 1.0,
        decay_rate: float = 0.8,
        beta1: float | None = 0.9,
        weight_decay: float = 0.0,
        scale_parameter: bool = True,
        relative_step: bool = True,
        warmup_init: bool = False,
        compression: bool = False,
        loss_scale: float = 1.0,
    ) -> None:
        if relative_step == (learning_rate is not None):
            raise ValueError(
                "AdaFactor needs either relative_step or a learning_rate, and not both"
            )
        if warmup_init and not relative_step:
            raise ValueError("warmup_init needs relative_step")
        super().__init__(
            0.0 if learning_rate is None else learning_rate, params, weight_decay, loss_scale
        )
        _checks.positive(clip_threshold=clip_threshold)
        _checks.fractions(decay_rate=decay_rate, beta1=beta1 or 0)
        self.eps, self.clip_threshold, self.decay_rate = tuple(eps), clip_threshold, decay_rate
        self.beta1, self.scale_parameter = beta1, scale_parameter
        self.relative_step, self.warmup_init = relative_step, warmup_init
        self.exp_avg = self._state("exp_avg") if beta1 else None
        for mean in self.exp_avg or ():
            mean.set_dtype(F16 if compression else mean.dtype)
        self.exp_avg_sq_row = self._moments("_row", lambda p: p.shape[:-1] if p.ndim > 1 else (1,))
        self.exp_avg_sq_col = self._moments(
            "_col", lambda p: p.shape[:-2] + p.shape[-1:] if p.ndim > 1 else (1,)
        )
        self.exp_avg_sq = self._moments("", lambda p: (1,) if p.ndim > 1 else p.shape)
        self.step = Parameter(Tensor([0], F32), "afactor_step", requires_grad=False)

    def _moments(self, kind: str, shape_of: Callable[[Parameter], Any]) -> ParameterTuple:
        return ParameterTuple(
            Parameter(
                ops.zeros(shape_of(p), F32), f"exp_avg_sq{kind}_{p.name}", requires_grad=False
            )
            for p in self.parameters
        )

    def construct(self, gradients: Gradients) -> bool:
        step = _stored(self.step, self.step + 1).reshape(())
        kept = 1 - step**-self.decay_rate
        means = self.exp_avg or [None] * len(self.parameters)
        states = means, self.exp_avg_sq_row, self.exp_avg_sq_col, self.exp_avg_sq, self._decays()
        steps = self._begin_step(gradients, *states, add_decay=False)
        for parameter, gradient, rate, mean, rows, columns, whole, decay in steps:
            if self.relative_step:
                rate = ops.minimum(1e-6 * step if self.warmup_init else 1e-2, ops.rsqrt(step))
            if self.scale_parameter:
                rate = rate * ops.maximum(_root_mean_square(parameter), self.eps[1])
            square = gradient * gradient + self.eps[0]
            if parameter.ndim > 1:
                rows, columns = (
                    _blend(rows, square.mean(-1), kept),
                    _blend(columns, square.mean(-2), kept),
                )
                by_row = ops.rsqrt(rows / rows.mean(-1, True)).expand_dims(-1)
                update = gradient * by_row * ops.rsqrt(columns).expand_dims(-2)
            else:
                update = gradient * ops.rsqrt(_blend(whole, square, kept))
            update = rate * update / ops.maximum(_root_mean_square(update) / self.clip_threshold, 1)
            if self.beta1:
                update = _blend(mean, update, self.beta1)
            decay = None if decay is None else rate * decay / self.loss_scale
            ops.assign_sub(parameter, _decayed(update, parameter, decay))
        return True
