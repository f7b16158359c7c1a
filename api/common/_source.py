"""Control flow on Tensors for the library, round functions that may have effects."""

from collections.abc import Callable
from typing import Any

from msir.lowering.frontend.calls import Evaluator
from msir.runtime.graph import current_graph
from msir.runtime.tensor import Tensor, contents, wrap


def _as_source(function: Any, *args: Any) -> Any:
    """Compile `function` as if it were the user's, so that the journal sees what a body writes."""
    graph = current_graph()
    if not isinstance(graph, Evaluator):
        return function(*args)
    graph.own(*args)
    return graph._inline(graph._closure(function), args, {})


def _unless(condition: Tensor, action: Callable[[], Any]) -> None:
    if not condition:
        action()


def unless(condition: Tensor, action: Callable[[], Any]) -> None:
    _as_source(_unless, condition, action)


def _fold(step: Callable[[Tensor, Any], Any], index: Tensor, stop: int, state: Any) -> Any:
    while index < stop:
        state = step(index, state)
        index = index + 1
    return state


def fold(step: Callable[[Tensor, Any], Any], start: int, stop: int, state: Any) -> Any:
    """`state = step(index, state)` for each index of a range, as one loop in a graph."""
    index = Tensor(start)
    if graph := current_graph():
        # The evaluator would unroll a loop on a constant.
        index = wrap(graph.operand(contents(index)))
    return _as_source(_fold, step, index, stop, state)
