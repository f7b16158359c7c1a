"""Reading an optimizer's arguments: what each Parameter's rate and decay are."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from msir import ops
from msir.dialects.dtypes import F32
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.nn.learning_rate_schedule import LearningRateSchedule
from msir.runtime.parameter import Parameter, ParameterTuple
from msir.runtime.tensor import Tensor, control

_KEYS = "params", "lr", "weight_decay", "grad_centralization", "order_params"


class ListedRates(LearningRateSchedule):
    def __init__(self, rates: Parameter) -> None:
        super().__init__()
        self.learning_rate = rates

    def construct(self, global_step: Tensor) -> Tensor:
        count = len(self.learning_rate)
        control.check(
            global_step < count,
            IndexError,
            f"the list of learning rates ran out after {count} steps",
        )
        return ops.gather(self.learning_rate, global_step, 0)


class FixedRate(LearningRateSchedule):
    """The rate of a group, where that of another group changes."""

    def __init__(self, rate: Parameter) -> None:
        super().__init__()
        self.learning_rate = rate

    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate.value()


def rate_of(given: Any, name: str) -> Parameter | Cell:
    if isinstance(given, Cell):
        return given
    if isinstance(given, Iterable) and not hasattr(given, "shape"):
        given = list(given)
    rates = np.asarray(given, np.float32)
    if rates.ndim > 1 or not rates.size or not (rates >= 0).all():
        raise ValueError(
            f"a learning rate is a schedule, a number or a list of numbers, none negative; got {given}"
        )
    parameter = Parameter(Tensor(rates, F32), name, requires_grad=False)
    return ListedRates(parameter) if rates.ndim else parameter


def checked_decay(given: Any) -> float | Cell:
    if isinstance(given, Cell):
        return given
    _checks.not_negative(weight_decay=given)
    return float(given)


class Member(NamedTuple):
    parameter: Parameter
    rate: Parameter | Cell
    decay: float | Cell
    is_centred: bool = False


def members(
    groups: Sequence[Mapping[str, Any]], rate: Parameter | Cell, decay: float | Cell
) -> list[Member]:
    """The Parameters of all groups, in the order of `order_params` if a group gives that."""
    found: dict[int, Member] = {}
    order = None
    for number, group in enumerate(groups):
        if unknown := set(group) - set(_KEYS):
            raise KeyError(f"a group takes {', '.join(_KEYS)}, not {', '.join(sorted(unknown))}")
        if "order_params" in group:
            if len(group) > 1:
                raise ValueError("order_params needs a group of its own")
            order = [id(parameter) for parameter in group["order_params"]]
            continue
        own_rate = rate_of(group["lr"], f"learning_rate_group_{number}") if "lr" in group else rate
        own_decay = checked_decay(group.get("weight_decay", decay))
        is_centred = group.get("grad_centralization", False)
        for parameter in ParameterTuple(group["params"]):
            if id(parameter) in found:
                raise RuntimeError(f"'{parameter.name}' is given to the optimizer twice")
            found[id(parameter)] = Member(parameter, own_rate, own_decay, is_centred)
    if order is not None and sorted(order) != sorted(found):
        raise ValueError("order_params must hold each Parameter of the groups once, and no other")
    return [found[key] for key in order or found]
