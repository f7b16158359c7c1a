"""Entering and leaving modes, in eager code and in a graph alike."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from msir.runtime.tensor.birth import clock
from msir.runtime.tensor.core import current_modes
from msir.runtime.tensor.graph import call, current_graph
from msir.runtime.tensor.modes import Autocast, Modes, eager_modes


def _set(modes: Modes) -> None:
    if (graph := current_graph()) is None:
        eager_modes.set(modes)
    else:
        graph.modes = modes


def enter(**changes: Any) -> None:
    outer = current_modes()
    _set(outer._replace(outer=outer, **changes))


def change(**changes: Any) -> None:
    """Change the modes until the enclosing scope ends."""
    _set(current_modes()._replace(**changes))


def leave() -> None:
    outer = current_modes().outer
    assert outer is not None
    _set(outer)


@contextmanager
def using(modes: Modes) -> Iterator[None]:
    outer = current_modes()
    _set(modes)
    try:
        yield
    finally:
        _set(outer)


def call_with_autocast(
    autocast: Autocast | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    modes = current_modes()._replace(autocast=autocast)
    if autocast and autocast.casts_stored and modes.started is None:
        modes = modes._replace(started=next(clock))
    with using(modes):
        return call(function, *args, **kwargs)
