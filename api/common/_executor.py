"""The private handles on MindSpore's executors that libraries import from `common.api`."""

from typing import TypeVar

from msir.runtime.tensor import mode_scopes
from msir.runtime.tensor.core import current_modes

Function = TypeVar("Function")


class _EagerExecutor:
    def sync(self) -> None:
        """Every call has already finished."""

    def enable_grad(self) -> bool:
        return current_modes().gradients

    def set_enable_grad(self, flag: bool) -> None:
        mode_scopes.change(gradients=flag)


_pynative_executor = _EagerExecutor()


def _function_forbid_reuse(func: Function) -> Function:
    """Give `func` back. msir compiles each call of a function on its own."""
    return func
