"""Gradients that the program gives itself: a Cell's `bprop`, and `custom_vjp`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import update_wrapper
from typing import Any

from msir.common._recording import matched
from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.lowering.python.state import EvaluatorState
from msir.runtime.functions.creation import zeros_like
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor, backprop, contents, control, spec_of_tensor, tape, wrap
from msir.runtime.tensor.dispatch import apply_all
from msir.runtime.tensor.graph import Graph, call, call_for_tensors, current_graph
from msir.runtime.tensor.trees import map_tensors, refilled, tensors_in

__all__ = ["custom_vjp"]

Rule = Callable[[Any, Sequence[Tensor], Sequence[Tensor]], list[Tensor]]
"""From the structure of a result, its Tensors and their gradients, to the inputs' gradients."""


def call_with_bprop(
    cell: Any, construct: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """`construct(*args)`, whose gradient is `cell.bprop(*args, out, dout)`.

    If the Cell lists `internal_params`, `bprop` gives a pair: the gradients of the arguments,
    and a dict of those Parameters' gradients. Other Parameters get none.
    """
    return _call(construct, cell.bprop, args, kwargs, tuple(getattr(cell, "internal_params", ())))


def may_be_differentiated() -> bool:
    graph = current_graph()
    return tape.is_recording() if graph is None else graph.modes.gradients


def _call(
    forward: Callable[..., Any],
    backward: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    weights: Sequence[Tensor] = (),
) -> Any:
    if not may_be_differentiated():
        return call(forward, *args, **kwargs)
    if tensors_in(kwargs):
        raise refusal(TypeError("a function with its own gradient takes Tensors by position only"))
    saved = map_tensors(Tensor.copy, tuple(args))
    xs = [*tensors_in(saved), *(weight.copy() for weight in weights)]

    def rule(result: Any, ys: Sequence[Tensor], dys: Sequence[Tensor]) -> list[Tensor]:
        given = map_tensors(Tensor.copy, (*saved, refilled(result, ys), refilled(result, dys)))
        found, by_weight = call_for_tensors(backward, *given, **kwargs), {}
        if weights:
            if not (
                isinstance(found, tuple | list) and len(found) == 2 and isinstance(found[1], dict)
            ):
                raise TypeError(
                    "with internal_params, bprop must give the inputs' gradients and a dict"
                )
            found, by_weight = found
        dxs = matched(saved, found, "what bprop gives")
        dws = [by_weight.get(weight) for weight in weights]
        return dxs + matched(weights, dws, "a Parameter's gradient")

    return with_gradient_rule(lambda: call_for_tensors(forward, *args, **kwargs), xs, rule)


def with_gradient_rule(forward: Callable[[], Any], xs: Sequence[Tensor], rule: Rule) -> Any:
    """What `forward` gives, whose gradient goes to `xs` alone, by `rule`."""
    graph = current_graph()
    return _on_tape(forward, xs, rule) if graph is None else _in_graph(graph, forward(), xs, rule)


def _on_tape(forward: Callable[[], Any], xs: Sequence[Tensor], rule: Rule) -> Any:
    result: list[Any] = []

    def compute() -> list[Tensor]:
        result.append(forward())
        return tensors_in(result)

    def pullback(ys: Sequence[Tensor]) -> tape.Pullback:
        return lambda dys: rule(
            result[0], ys, [backprop.or_zeros(dy, spec_of_tensor(y)) for dy, y in zip(dys, ys)]
        )

    ys = tape.record(xs, compute, pullback)
    return refilled(result[0], ys)


def _in_graph(graph: Graph, result: Any, xs: Sequence[Tensor], rule: Rule) -> Any:
    ys = tensors_in(result)
    if not xs or not ys:
        return map_tensors(lambda y: apply_all(ge.StopGradient, y)[0], result)

    def staged(operator: type[ge.Operator], *inputs: Any) -> list[Tensor]:
        """Unlike `apply`, this never folds constants."""
        node = ge.Node.of(operator, inputs, {})
        specs = node.map(spec_of_tensor).infer()
        return list(map(wrap, graph.emit(node.map(lambda x: graph.operand(contents(x))), specs)))

    running, *values = staged(ge.BackwardPass, tuple(ys))
    with _without_effects(graph):
        dxs = control.cond(
            running,
            lambda: rule(result, values[: len(ys)], values[len(ys) :]),
            lambda: [zeros_like(x) for x in xs],
        )
    return refilled(result, staged(ge.CustomGradient, running, tuple(ys), tuple(xs), tuple(dxs)))


@contextmanager
def _without_effects(graph: Graph) -> Iterator[None]:
    """An importer's graph has no journal, and only the library's own rules reach it."""
    if not isinstance(graph, EvaluatorState):
        yield
        return
    with graph.journal.transaction() as transaction:
        yield
    if any(change.place is not graph.iterations for change in transaction.changes.values()):
        raise refusal(
            TypeError(
                "a compiled bprop or gradient hook cannot draw random numbers, or change anything outside itself"
            ),
            "do that in the forward pass, and give it to bprop as a result; or run in eager mode",
        )


class custom_vjp(Versioned):
    """A decorator. `defbwd(bwd)` then makes `bwd(*args, out, dout)` the function's gradient."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        update_wrapper(self, fn, updated=())
        self.fwd = fn
        self.bwd: Callable[..., Any] | None = None

    def defbwd(self, bwd: Callable[..., Any]) -> Callable[..., Any]:
        self.bwd = bwd
        return bwd

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.bwd is None:
            return call(self.fwd, *args, **kwargs)
        return _call(self.fwd, self.bwd, args, kwargs)
