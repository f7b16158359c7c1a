"""Updating Parameters, and cutting gradients."""

from typing import Any

from msir.runtime.compat import makes_views
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.parameter import check_storable
from msir.runtime.tensor import Tensor, overwrite, steps
from msir.runtime.tensor.trees import map_tensors
from msir.runtime.tensor.views import rearranged

__all__ = ["assign", "assign_add", "assign_sub", "stop_gradient"]


def assign(variable: Tensor, value: Any) -> Tensor:
    """Write `value` into `variable`, which keeps its dtype. An integer one takes no float."""
    if not variable.dtype.is_inexact and not isinstance(value, int):
        check_storable(as_tensor(value), variable)
    new = as_tensor(value, variable.dtype)
    if new.shape != variable.shape and (new.size, variable.size) != (1, 1):
        raise ValueError(
            f"cannot assign a value of shape {new.shape} to a Tensor of shape {variable.shape}"
        )
    overwrite(variable, new.reshape(variable.shape))
    return variable


def assign_add(variable: Tensor, value: Any) -> Tensor:
    return assign(variable, variable + value)


def assign_sub(variable: Tensor, value: Any) -> Tensor:
    return assign(variable, variable - value)


@makes_views
def stop_gradient(value: Any) -> Any:
    return map_tensors(lambda x: rearranged(x, steps.Detach()), value)
