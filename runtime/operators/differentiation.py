"""Gradient rules of the operators that automatic differentiation inserts."""

from collections.abc import Callable

from msir.dialects import ge
from msir.dialects.dtypes import Array
from msir.runtime.binding import implementations
from msir.runtime.tensor import Tensor, mode_scopes, storage_of, tape
from msir.runtime.tensor.dispatch import apply, apply_all, stopped
from msir.runtime.tensor.graph import current_graph
from msir.runtime.tensor.modes import DEFAULT
from msir.runtime.tensor.rules import composite, gradient, kernel


@kernel(ge.StopGradient, ge.Barrier)
def identity(x: Array) -> Array:
    return x


@gradient(ge.StopGradient)
def no_gradient() -> None:
    return None


@composite(ge.StraightThrough)
def straight_through(x: Tensor) -> Tensor:
    return x


@gradient(ge.StraightThrough)
def straight_through_gradient(dy: Tensor) -> tuple[None, Tensor]:
    return None, dy


def write_undifferentiated(
    target: Tensor, value: Tensor, write: Callable[[Tensor, Tensor], None]
) -> None:
    """A write under `_no_grad`, after which `target` is still the same variable."""
    value = value.copy()
    with mode_scopes.using(DEFAULT):
        may_be_tracked = current_graph() is not None or tape.trackers(storage_of(target).root)
        if may_be_tracked and target.dtype.is_inexact:
            value = apply(ge.StraightThrough, value, target)
        write(target, value)


implementations.update(stopped=stopped, write_undifferentiated=write_undifferentiated)


@composite(ge.RecomputeBegin, ge.RecomputeEnd)
def marker() -> list[Tensor]:
    return []


@gradient(ge.Watch, ge.Barrier)
def watch_gradient(dy: Tensor) -> Tensor:
    return dy


@gradient(ge.StackPush)
def push_gradient(dy: Tensor) -> tuple[Tensor, ...]:
    return apply_all(ge.StackPop, dy)[:2]


@gradient(ge.StackPop)
def pop_gradient(dy: tuple[Tensor, ...]) -> Tensor:
    return apply(ge.StackPush, dy[0], dy[1])
