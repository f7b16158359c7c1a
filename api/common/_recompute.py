"""Activation checkpointing: computing a block's activations again instead of keeping them."""

from collections.abc import Callable
from typing import Any

from msir.common._custom import may_be_differentiated
from msir.common._names import refuse_options
from msir.dialects import ge
from msir.runtime.tensor import tape
from msir.runtime.tensor.graph import call, current_graph

__all__ = ["recompute"]


def call_recomputed(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if not may_be_differentiated():
        return call(function, *args, **kwargs)
    graph = current_graph()
    if graph is None:
        with tape.discarding_values():
            return function(*args, **kwargs)
    graph.emit(ge.Node.of(ge.RecomputeBegin, [], {}), [])
    try:
        return call(function, *args, **kwargs)
    finally:
        graph.emit(ge.Node.of(ge.RecomputeEnd, [], {}), [])


def recompute(
    block: Callable[..., Any],
    *args: Any,
    use_reentrant: bool = True,
    output_recompute: bool = False,
    early_stop: bool = True,
    context_fn: Callable[..., Any] | None = None,
    **kwargs: Any,
) -> Any:
    """`block(*args, **kwargs)`, whose activations the backward pass computes again.

    It repeats the operators and not the Python, so random numbers are the same and effects happen
    once. The three flags choose among MindSpore's own ways to do it, and change no result.
    """
    refuse_options("recompute", context_fn=context_fn)
    return call_recomputed(block, *args, **kwargs)
