"""GradOperation, and the transforms under their `ops` names."""

from collections.abc import Callable
from typing import Any

from msir.common._autodiff import (
    ALL,
    Form,
    Gradient,
    checked_weights,
    get_grad,
    grad,
    jvp,
    value_and_grad,
    vjp,
)
from msir.common._custom import custom_vjp
from msir.common._vmap import jacfwd, jacrev, vmap
from msir.runtime.cell import CellBase
from msir.runtime.state import Versioned

__all__ = [
    "GradOperation",
    "custom_vjp",
    "get_grad",
    "grad",
    "jacfwd",
    "jacrev",
    "jvp",
    "value_and_grad",
    "vjp",
    "vmap",
]


class GradOperation(Versioned):
    """Makes gradient functions: by the first input, by all (`get_all`), or by weights (`get_by_list`).

    With `sens_param` they take one more argument, the gradient of the results.
    """

    def __init__(
        self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False
    ) -> None:
        if not all(isinstance(flag, bool) for flag in (get_all, get_by_list, sens_param)):
            raise TypeError("GradOperation takes bools for get_all, get_by_list and sens_param")
        self.get_all, self.get_by_list, self.sens_param = get_all, get_by_list, sens_param

    def __call__(self, fn: Callable[..., Any], weights: Any = None) -> Callable[..., Any]:
        if not self.get_by_list:
            weights = None
        elif weights is None:
            if not isinstance(fn, CellBase):
                raise TypeError(
                    "with get_by_list, GradOperation needs weights, or a Cell that has them"
                )
            weights = fn.trainable_params()
        first_input = None if self.get_by_list else 0
        positions = ALL if self.get_all else first_input
        return Gradient.of(fn, positions, checked_weights(weights), Form(with_sens=self.sens_param))
