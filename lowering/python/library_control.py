"""Control flow on Tensors for library code, around functions that may have effects."""

from collections.abc import Callable
from typing import Any

from msir.lowering.python.calls import Evaluator, bind
from msir.lowering.python.evaluator import run_function
from msir.runtime.tensor import Tensor, contents, wrap
from msir.runtime.tensor.graph import current_graph


def _as_source(function: Any, *args: Any) -> Any:
    """Compile `function` as if it were the user's, so that the journal sees what a body writes."""
    graph = current_graph()
    if not isinstance(graph, Evaluator):
        return function(*args)
    graph.register(*args)
    closure = graph._closure(function)
    # An ordinary call would take one vmap within another for a recursion.
    return run_function(graph, closure, bind(closure, args, {}))


def _unless(condition: Tensor, action: Callable[[], Any]) -> None:
    if not condition:
        action()


def unless(condition: Tensor, action: Callable[[], Any]) -> None:
    _as_source(_unless, condition, action)


def _for_each(index: Tensor, stop: int, action: Callable[[Tensor], Any]) -> None:
    while index < stop:
        action(index)
        index = index + 1


def for_each(start: int, stop: int, action: Callable[[Tensor], Any]) -> None:
    """`action(index)` for each index of a range, as one loop in a graph."""
    index = Tensor(start)
    if graph := current_graph():
        # The evaluator would unroll a loop on a constant.
        index = wrap(graph.operand(contents(index)))
    _as_source(_for_each, index, stop, action)
