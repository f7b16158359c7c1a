"""What optimizers share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from msir import ops
from msir.context import get_auto_parallel_context
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import F32, I32
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.nn.layer.container import CellList
from msir.nn.optim import _groups
from msir.nn.optim._sharding import Step
from msir.runtime.distributed.world import group_size
from msir.runtime.functions.promotion import widened
from msir.runtime.parameter import Parameter, ParameterTuple
from msir.runtime.shards import mark_as_shard, part_of
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import call

__all__ = ["Optimizer", "opt_init_args_register"]

Function = TypeVar("Function", bound=Callable[..., Any])
Gradients = Sequence[Tensor]


def opt_init_args_register(fn: Function) -> Function:
    """Decorates an `__init__` in MindSpore, to rebuild the optimizer on other devices."""
    return fn


class Optimizer(Cell):
    """Called with a gradient for each of `parameters`, it updates them in place.

    `parameters` may be groups, which are dicts. Without groups, weight decay spares the
    Parameters that have "beta" or "gamma" in their names.
    """

    use_parallel = False
    """Whether each process holds only its part of the state."""
    _can_shard = True
    """Whether the step of a built-in optimizer works on parts."""
    unique = True
    _spared_names: tuple[str, ...] = ("beta", "gamma")
    _applies_decay_and_scale = True
    """False within LARS, which does both itself."""
    learning_rate: Any
    weight_decay: Any

    def __init__(
        self,
        learning_rate: Any,
        parameters: Iterable[Any],
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(auto_prefix=False)
        _checks.positive(loss_scale=loss_scale)
        given = list(parameters)
        rate = _groups.rate_of(learning_rate, "learning_rate")
        decay = _groups.checked_decay(weight_decay)
        self.is_group = any(isinstance(item, Mapping) for item in given)
        if self.is_group and not all(isinstance(item, Mapping) for item in given):
            raise TypeError("an optimizer takes Parameters or groups, but not both in one list")
        self.is_group_lr = self.is_group and any("lr" in group for group in given)
        members = _groups.members(given if self.is_group else [{"params": given}], rate, decay)
        if not members:
            raise ValueError("an optimizer needs at least one Parameter")
        self.loss_scale, self.reciprocal_scale = loss_scale, Tensor(1 / loss_scale, F32)
        self.global_step = Parameter(Tensor([0], I32), "global_step", requires_grad=False)
        self._set_rates([member.rate for member in members] if self.is_group_lr else [rate])
        self.parameters = self._parameters = ParameterTuple(member.parameter for member in members)
        self._set_decays(members)
        self.grad_centralization_flags = tuple(member.is_centred for member in members)
        self._target = "CPU"
        if get_auto_parallel_context("enable_parallel_optimizer") and group_size() > 1:
            self._use_shards()
        # Subclasses written for MindSpore use these attributes without defining them.
        self.param_length, self.optim_filter = len(members), (True,) * len(members)
        self.assignadd, self.global_step_increase_tensor = ops.AssignAdd(), Tensor([1], I32)
        self.map_, self.hyper_map = ops.Map(), ops.HyperMap()

    def _use_shards(self) -> None:
        if not (self._can_shard and type(self).construct.__module__.startswith(__package__)):
            error = NotImplementedError(f"{type(self).__name__} cannot shard its state")
            raise refusal(error, "leave enable_parallel_optimizer off")
        if any(parameter.layerwise_parallel for parameter in self.parameters):
            raise ValueError("a parallel optimizer takes no Parameter that is layerwise_parallel")
        self.use_parallel = True

    def _set_rates(self, rates: list[Any]) -> None:
        self.dynamic_lr = any(isinstance(rate, Cell) for rate in rates)
        if not self.is_group_lr:
            self.learning_rate = rates[0]
        elif not self.dynamic_lr:
            self.learning_rate = ParameterTuple(rates)
        else:
            cells = {
                id(rate): rate if isinstance(rate, Cell) else _groups.FixedRate(rate)
                for rate in rates
            }
            self.learning_rate = CellList([cells[id(rate)] for rate in rates], auto_prefix=False)

    def _set_decays(self, members: list[_groups.Member]) -> None:
        """A decay counts times `loss_scale`, since it is added to scaled gradients."""

        def scaled(decay: float | Cell) -> Tensor | Cell:
            return decay if isinstance(decay, Cell) else Tensor(decay * self.loss_scale, F32)

        def is_decayed(member: _groups.Member) -> bool:
            if self.is_group:
                return member.decay != 0
            return not any(word in member.parameter.name for word in self._spared_names)

        decays = tuple(scaled(member.decay) for member in members)
        self.weight_decay = decays if self.is_group else decays[0]
        self.dynamic_weight_decay = any(isinstance(decay, Cell) for decay in decays)
        self.exec_weight_decay = any(member.decay != 0 for member in members)
        self.decay_flags = tuple(map(is_decayed, members))

    @property
    def target(self) -> str:
        """The device on which MindSpore would update sparse weights."""
        return self._target

    @target.setter
    def target(self, value: str) -> None:
        self._set_base_target(value)

    def _set_base_target(self, value: str) -> None:
        _checks.one_of(("CPU", "GPU", "Ascend"), target=value)
        self._target = value

    def _is_dynamic_lr_or_weight_decay(self) -> bool:
        return self.dynamic_lr or self.dynamic_weight_decay

    def _current(self, settings: Iterable[Any]) -> tuple[Tensor, ...]:
        """The values of Tensors and schedules at this step. Each schedule is asked once."""
        values = {id(setting): setting for setting in settings}
        for key, setting in values.items():
            if isinstance(setting, Cell):
                values[key] = ops.cast(call(setting, self.global_step.value()), F32).reshape(())
        return tuple(values[id(setting)] for setting in settings)

    def get_lr(self) -> Any:
        """The rate of the coming step: one for each Parameter if a group has its own."""
        if self.is_group_lr:
            return self._current(self.learning_rate)
        return self._current([self.learning_rate])[0]

    def get_weight_decay(self) -> Any:
        """The decay of the coming step: one for each Parameter if there are groups."""
        settings = self.weight_decay if self.is_group else [self.weight_decay]
        decays = tuple(
            decay * self.loss_scale if isinstance(setting, Cell) else decay
            for setting, decay in zip(settings, self._current(settings))
        )
        return decays if self.is_group else decays[0]

    def get_lr_parameter(self, param: Parameter | list[Parameter]) -> Any:
        """The Parameter or the schedule that holds the rate of `param`."""
        if isinstance(param, list):
            return [self.get_lr_parameter(each) for each in param]
        for position, parameter in enumerate(self.parameters):
            if parameter is param:
                return self.learning_rate[position] if self.is_group_lr else self.learning_rate
        raise ValueError(f"this optimizer does not update '{param.name}'")

    def _decays(self) -> list[Tensor | None]:
        if not self.exec_weight_decay:
            return [None] * len(self.parameters)
        decay = call(self.get_weight_decay)
        decays = decay if self.is_group else [decay] * len(self.parameters)
        return [decay if flag else None for decay, flag in zip(decays, self.decay_flags)]

    def decay_weight(self, gradients: Gradients) -> Gradients:
        if not self._applies_decay_and_scale:
            return gradients
        return tuple(map(_decayed, self._checked(gradients), self.parameters, self._decays()))

    def gradients_centralization(self, gradients: Gradients) -> Gradients:
        """Where a group asks for it, each output channel of a gradient loses its mean."""
        return tuple(
            _centred(gradient) if flag else gradient
            for gradient, flag in zip(self._checked(gradients), self.grad_centralization_flags)
        )

    def scale_grad(self, gradients: Gradients) -> Gradients:
        if self.loss_scale == 1 or not self._applies_decay_and_scale:
            return tuple(gradients)
        return tuple(gradient / self.loss_scale for gradient in gradients)

    def flatten_gradients(self, gradients: Gradients) -> Gradients:
        """Weights are never merged into one buffer, so neither are their gradients."""
        return gradients

    def _grad_sparse_indices_deduplicate(self, gradients: Gradients) -> Gradients:
        """Gradients are always dense."""
        return gradients

    def _checked(self, gradients: Gradients) -> Gradients:
        if isinstance(gradients, Tensor):
            raise TypeError("an optimizer takes a tuple of gradients, not a Tensor")
        if len(gradients) != len(self.parameters):
            raise ValueError(f"expected {len(self.parameters)} gradients, got {len(gradients)}")
        for gradient, parameter in zip(gradients, self.parameters):
            if gradient.shape != parameter.shape:
                raise ValueError(
                    f"a gradient of shape {gradient.shape} does not fit '{parameter.name}' of shape {parameter.shape}"
                )
        return gradients

    def _state(self, prefix: str, value: float = 0) -> ParameterTuple:
        def state(p: Parameter) -> Parameter:
            shape = part_of(p).shape if self.use_parallel else p.shape
            made = Parameter(ops.full(shape, value, dtype=p.dtype), f"{prefix}.{p.name}", False)
            return mark_as_shard(made, p.shape, self.global_step) if self.use_parallel else made

        return ParameterTuple(map(state, self.parameters))

    def _begin_step(
        self, gradients: Gradients, *states: Iterable[Any], add_decay: bool = True
    ) -> Step:
        """Count a step, and give what it works on.

        A step computes in float32 at least: float16 holds neither an `eps` nor a small square.
        """
        gradients = tuple(map(widened, self._checked(gradients)))
        if add_decay:
            gradients = call(self.decay_weight, gradients)
        gradients = call(self.scale_grad, call(self.gradients_centralization, gradients))
        rate = call(self.get_lr)
        rates = rate if self.is_group_lr else [rate] * len(self.parameters)
        ops.assign_add(self.global_step, 1)
        return Step([*zip(self.parameters, gradients, rates, *states)], self.use_parallel)


def _scalar(name: str, value: Any) -> Parameter:
    return Parameter(Tensor(value, F32), name, requires_grad=False)


def _decayed(update: Tensor, parameter: Parameter, decay: Tensor | None) -> Tensor:
    return update if decay is None else update + parameter * decay.astype(update.dtype)


def _centred(gradient: Tensor) -> Tensor:
    if gradient.ndim < 2:
        return gradient
    return gradient - gradient.mean(tuple(range(1, gradient.ndim)), True)


def _stored(state: Parameter, value: Tensor) -> Tensor:
    """Write `value`, and give it back unrounded for the rest of the step."""
    ops.assign(state, value)
    return value


def _blend(average: Parameter, sample: Tensor, kept: float | Tensor) -> Tensor:
    """Move a running average, which keeps the share `kept` of its value."""
    return _stored(average, average + (sample - average) * (1 - kept))
