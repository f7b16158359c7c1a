"""What the optimizers with `param_groups` share."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from msir import ops
from msir.context import get_auto_parallel_context
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import F32, I32
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.runtime.distributed.world import group_size
from msir.runtime.functions.promotion import widened
from msir.runtime.parameter import Parameter, ParameterTuple
from msir.runtime.tensor import Tensor

__all__ = ["Optimizer"]

Group = dict[str, Any]
Gradients = Sequence[Tensor]


class Optimizer(Cell):
    """`params` are Parameters, or groups: dicts of "params" and of what replaces the `defaults`.

    A group's "lr" is a Parameter, so a new rate needs no new compilation.
    """

    def __init__(self, params: Iterable[Any], defaults: Mapping[str, Any]) -> None:
        super().__init__(auto_prefix=False)
        given = list(params)
        if not given:
            raise ValueError("an optimizer needs at least one Parameter")
        if get_auto_parallel_context("enable_parallel_optimizer") and group_size() > 1:
            error = NotImplementedError(f"{type(self).__name__} cannot shard its state")
            raise refusal(error, "use an optimizer of `nn`, or leave enable_parallel_optimizer off")
        self.defaults = dict(defaults)
        self.state: dict[Any, Any] = defaultdict(dict)
        self.param_groups: list[Group] = []
        self.lrs: list[Parameter] = []
        self.parameters, self.group_start_id = ParameterTuple(()), [0]
        self.map_, self.hyper_map = ops.Map(), ops.HyperMap()
        for group in given if isinstance(given[0], Mapping) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        if not isinstance(param_group, Mapping):
            raise TypeError(f"a group is a dict, got {type(param_group).__name__}")
        listed = param_group["params"]
        members = ParameterTuple([listed] if isinstance(listed, Parameter) else listed)
        everything = ParameterTuple((*self.parameters, *members))
        if len(set(map(id, everything))) < len(everything):
            raise ValueError("a Parameter is given to the optimizer twice")
        group = {"params": None, **self.defaults, **param_group}
        group["params"] = list(members)
        _checks.not_negative(lr=float(group["lr"]), weight_decay=group.get("weight_decay", 0))
        name = f"learning_rate_group_{len(self.param_groups)}"
        group["lr"] = Parameter(Tensor(group["lr"], F32).reshape(()), name, requires_grad=False)
        self.param_groups.append(group)
        self.lrs.append(group["lr"])
        self.parameters = everything
        self.group_start_id.append(len(everything))

    def _decay_weight(
        self, weight_decay: float, params: Gradients, gradients: Gradients
    ) -> Gradients:
        if not weight_decay:
            return gradients
        return tuple(dw + w * weight_decay for w, dw in zip(params, gradients, strict=True))

    def extend_repr(self) -> str:
        shown = (
            {
                key: float(value) if key == "lr" else value
                for key, value in group.items()
                if key != "params"
            }
            for group in self.param_groups
        )
        return ", ".join(map(str, shown))


class _Stepper(Optimizer):
    """Keeps Tensors like each Parameter, named as in MindSpore's checkpoints."""

    _slots: ClassVar[tuple[str, ...]]
    _counter_name: ClassVar[str | None] = "step_t"

    def __init__(self, params: Iterable[Any], **defaults: Any) -> None:
        super().__init__(params, defaults)
        if self._counter_name:
            self._counter = Parameter(Tensor(0, I32), self._counter_name, requires_grad=False)
            setattr(self, self._counter_name, self._counter)

    def _initial(self, slot: str, parameter: Parameter, group: Group) -> Tensor:
        return ops.zeros_like(parameter)

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        super().add_param_group(param_group)
        group = self.param_groups[-1]
        if not all(0 <= beta < 1 for beta in group.get("betas", ())):
            raise ValueError(f"betas must be in [0, 1), got {group['betas']}")
        _checks.not_negative(**{key: group[key] for key in ("eps", "momentum") if key in group})
        for slot in self._slots:
            added = (
                Parameter(self._initial(slot, p, group), f"{slot}.{p.name}", requires_grad=False)
                for p in group["params"]
            )
            setattr(self, slot, ParameterTuple((*getattr(self, slot, ()), *added)))

    def _count_step(self) -> Tensor:
        """The number of this step, from 1."""
        ops.assign_add(self._counter, 1)
        return self._counter.astype(F32)

    def _members(self, gradients: Gradients, add_decay: bool = True) -> Iterator[tuple[Any, ...]]:
        """Each Parameter's group, itself, its gradient in float32 at least, and its slots."""
        if isinstance(gradients, Tensor) or len(gradients) != len(self.parameters):
            raise ValueError(f"the optimizer takes a tuple of {len(self.parameters)} gradients")
        groups = [group for group in self.param_groups for _ in group["params"]]
        slots = [getattr(self, slot) for slot in self._slots]
        rows = zip(groups, self.parameters, gradients, *slots, strict=True)
        for group, parameter, gradient, *state in rows:
            if gradient.shape != parameter.shape:
                raise ValueError(
                    f"a gradient of shape {gradient.shape} does not fit '{parameter.name}' of shape {parameter.shape}"
                )
            gradient = -widened(gradient) if group.get("maximize") else widened(gradient)
            if add_decay and group.get("weight_decay"):
                gradient = gradient + widened(parameter) * group["weight_decay"]
            yield group, parameter, gradient, *state
