"""Branches, loops and assertions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.lowering.importers.core import loops
from msir.lowering.importers.core.loops import Values
from msir.lowering.importers.core.random_keys import within
from msir.lowering.importers.core.rules import Subgraph, unsupported
from msir.lowering.importers.core.walk import Context
from msir.lowering.importers.tensorflow.operators.lists import Unwritten
from msir.lowering.importers.tensorflow.rules import rule
from msir.runtime.functions import ragged
from msir.runtime.functions.arithmetic import truth
from msir.runtime.functions.dynamic import as_count
from msir.runtime.tensor import Tensor, is_constant
from msir.runtime.tensor.control import Tensors
from msir.runtime.tensor.dispatch import apply, apply_all
from msir.runtime.tensor.graph import Graph, current_graph, new_block


@rule("ToBool")
def as_condition(x: Tensor) -> Tensor:
    """A tensor that is no scalar is true unless it is empty."""
    return as_count(x.size) > 0 if x.ndim else truth(x)


def _graph() -> Graph:
    graph = current_graph()
    assert graph is not None
    return graph


def _carrier(value: Any, item: Shape = (0,)) -> Tensor:
    """The Tensor that takes a value across a join. Of an Unwritten, by default only the length."""
    if not isinstance(value, Tensor | Unwritten):
        raise unsupported("a TensorArray that a branch or a loop chooses")
    return value.of_shape(item) if isinstance(value, Unwritten) else value


def _carried(carrier: Tensor, before: Any) -> Any:
    return replace(before, count=carrier.shape[0]) if isinstance(before, Unwritten) else carrier


def _written_like(value: Any, other: Any) -> Any:
    """`value`, with the shape of item that `other` has, if only `other` has been written to."""
    if not (isinstance(value, Unwritten) and isinstance(other, Tensor)):
        return value
    if not all(map(_graph().is_in_scope, other.shape[1:])):
        raise unsupported("a list of items whose shapes come from the data in a branch or a loop")
    return value.of_shape(other.shape[1:])


def _branch(condition: Tensor, *arms: Callable[[], Values]) -> Values:
    if is_constant(condition):
        return arms[0 if condition else 1]()
    graph, blocks, results, carriers = _graph(), [new_block(), new_block()], [], []
    for block, arm in zip(blocks, arms):
        with graph.inside(block):
            results.append(arm())
    for block, own, other in zip(blocks, results, results[::-1]):
        with graph.inside(block):
            values = [_written_like(a, b) for a, b in zip(own, other, strict=True)]
            carriers.append([*map(_carrier, values)])
    return [*map(_carried, ragged.join_branches(graph, condition, blocks, carriers), values)]


@rule("If", controls=(0,))
def branch(condition: Tensor, branches: Sequence[Subgraph]) -> Values:
    return _branch(as_condition(condition), *(partial(arm, []) for arm in branches))


@rule("Case", controls=(0,))
def case(index: Tensor, branches: Sequence[Subgraph]) -> Values:
    """The last branch also serves every index that is out of range."""

    def starting_at(first: int) -> Values:
        if first == len(branches) - 1:
            return branches[first]([])
        taken, rest = partial(branches[first], []), partial(starting_at, first + 1)
        return _branch(index.reshape(()) == first, taken, rest)

    return starting_at(0)


@rule("While")
def loop(*initial: Any, cond: Subgraph, body: Subgraph, context: Context) -> Values:
    state = [*initial]

    def run(name: str, iteration: Tensor, carriers: Values) -> Values:
        graph = context.node.attributes[name]
        return within(context, iteration).walker.run_graph(graph, [*map(_carried, carriers, state)])

    def test(iteration: Tensor, carriers: Values) -> Tensor:
        return as_condition(run("cond", iteration, carriers)[0])

    def step(iteration: Tensor, carriers: Values) -> Tensors:
        results = run("body", iteration, carriers)
        if any(isinstance(a, Unwritten) and isinstance(b, Tensor) for a, b in zip(state, results)):
            raise _Written(results)
        return [*map(_carrier, map(_written_like, results, map(_carried, carriers, state)))]

    while True:
        try:
            return [*map(_carried, loops.repeat_while(test, step, [*map(_carrier, state)]), state)]
        except _Written as written:
            state[:] = map(_written_like, state, written.results)


class _Written(Exception):
    """A loop's body has shown the shape of a list's items, so the loop must be staged again."""

    def __init__(self, results: Values) -> None:
        self.results = results


def _require(condition: Tensor, parts: Sequence[str | Tensor]) -> None:
    """Unlike `control.check`, this never raises while it is staged, since its branch may not run."""
    shown: list[Tensor] = []
    words = []
    for part in parts:
        if isinstance(part, str):
            words.append(part.replace("{", "{{").replace("}", "}}"))
        else:
            words.append(f"{{{len(shown)}}}")
            shown.append(part)
    if not (is_constant(condition) and condition):
        apply_all(ge.Assert, condition, tuple(shown), error="ValueError", format=" ".join(words))


@rule("Assert")
def assertion(condition: Tensor, *shown: str | Tensor, context: Context) -> Values:
    _require(condition.reshape(()), [f"Assert '{context.node.name}' failed:", *shown])
    return []


@rule("CheckNumerics")
def check_numerics(x: Tensor, message: str) -> Tensor:
    _require(apply(ge.IsFinite, x).all(), [f"{message}: a tensor has a NaN or an infinity"])
    return x
