"""If, Loop and Scan, as `scf.if` and `scf.while`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msir.dialects import ge
from msir.dialects.symbolic import depends_on_data, maximum, require_equal
from msir.lowering.importers.core import loops
from msir.lowering.importers.core.containers import Stacked, joined
from msir.lowering.importers.core.graph import (
    Argument,
    Graph,
    Node,
    names_in,
    walk_graphs,
    walk_nodes,
)
from msir.lowering.importers.core.loops import Step, Values
from msir.lowering.importers.core.rules import Ints, Subgraph, axis_of, constant
from msir.lowering.importers.core.walk import Context
from msir.lowering.importers.onnx.operators import sequences
from msir.lowering.importers.onnx.operators.random import in_iteration
from msir.lowering.importers.onnx.rules import rule
from msir.runtime.tensor import Tensor, is_constant
from msir.runtime.tensor.control import Tensors, check
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.extents import known_elements


@rule("If", controls=(0,))
def branch(condition: Tensor, then_branch: Subgraph, else_branch: Subgraph) -> Values:
    return loops.branch(condition.reshape(()), lambda: then_branch([]), lambda: else_branch([]))


def _is_true(condition: Tensor) -> bool:
    return is_constant(condition) and bool(condition.all())


class _MayStop(Exception):
    """A loop that was taken to be counted may end before its trip count."""


def _names(arguments: Sequence[Argument]) -> list[str]:
    return ["" if argument is None else argument.name for argument in arguments]


def _loop_links(node: Node, body: Graph) -> Iterator[Sequence[str]]:
    gives = _names(body.outputs)
    # The iteration number and the condition come first.
    yield from zip(_names(node.inputs)[2:], body.inputs[2:], gives[1:])
    yield from zip(node.outputs, gives[1:])


def _scan_links(node: Node, body: Graph) -> Iterator[Sequence[str]]:
    gives, carried = _names(body.outputs), len(body.inputs) - node.attributes["num_scan_inputs"]
    yield from zip(_names(node.inputs), body.inputs)
    yield from zip(body.inputs[:carried], gives)
    yield from zip(node.outputs, gives)


@rule("Loop", controls=(0, 1), links=_loop_links)
def loop(*inputs: Any, body: Subgraph, context: Context) -> Values:
    # An absent optional at the end has been left out.
    absent: list[Any] = [None] * (max(len(context.node.inputs), 2) - len(inputs))
    limit, condition, *state = [*inputs, *absent]

    def run(iteration: Tensor, inputs: Values) -> Values:
        return in_iteration(context, iteration)([iteration, *inputs])

    return _any_loop(limit, condition, state, run, _only_appended(context.node.attributes["body"]))


@rule("SequenceMap")
def map_items(*inputs: Any, body: Subgraph, context: Context, outputs: int) -> Values:
    """An input that is a Tensor goes whole to every iteration."""
    count, *others = (sequences.length(x) for x in inputs if not isinstance(x, Tensor))
    for other in others:
        check(
            other == count,
            ValueError,
            "needs sequences of one length, got {0} and {1}",
            count,
            other,
        )

    def run(iteration: Tensor, state: Values) -> Values:
        items = [x if isinstance(x, Tensor) else sequences.item(x, iteration) for x in inputs]
        results = in_iteration(context, iteration)(items)
        return [state[0], *(sequences.insert(old, y)[0] for old, y in zip(state[1:], results))]

    empty: Values = [[] for _ in range(outputs)]
    if is_constant(count) and not count:
        return empty
    return _any_loop(count, None, empty, run, list(range(outputs)))


def _any_loop(
    limit: Tensor | None, condition: Tensor | None, state: Values, run: Step, appended: list[int]
) -> Values:
    trips = None if limit is None else known_elements(limit)
    if appended and (trips is None or not loops.is_unrollable(trips.item())):
        with suppress(_ItemsVary):
            return _collecting_loop(limit, condition, state, run, appended)
    return _loop(limit, condition, state, run)


def _only_appended(body: Graph) -> list[int]:
    """The places in the state of the sequences to which an iteration only adds one last item."""
    read = [node.inputs for node in walk_nodes(body)] + [each.outputs for each in walk_graphs(body)]
    uses = Counter(names_in(read))
    appends = {
        (node.inputs[0].name, node.outputs[0])
        for node in body.nodes
        if node.operator == "SequenceInsert" and not any(node.inputs[2:])
    }
    pairs = enumerate(zip(body.inputs[2:], _names(body.outputs[1:])))
    return [at for at, (old, new) in pairs if (old, new) in appends and uses[old] == uses[new] == 1]


class _ItemsVary(Exception):
    """The items that a loop appends may differ in their extents."""


def _collecting_loop(
    limit: Tensor | None, condition: Tensor | None, state: Values, run: Step, appended: list[int]
) -> Values:
    """Collect the new items as scan outputs. To carry a sequence would copy it in each iteration."""
    kept = [at for at in range(len(state)) if at not in appended]

    def run_apart(iteration: Tensor, inputs: Values) -> Values:
        carried = dict(zip(kept, inputs[1:]))
        goes_on, *results = run(
            iteration, [inputs[0], *(carried.get(at, []) for at in range(len(state)))]
        )
        items = [results[at][0] for at in appended]
        if any(depends_on_data(n) for item in items for n in item.shape):
            raise _ItemsVary
        return [goes_on, *(results[at] for at in kept), *items, *results[len(state) :]]

    results = _loop(limit, condition, [state[at] for at in kept], run_apart)
    last = dict(zip(kept + appended, results))
    for at in appended:
        last[at] = joined(state[at], Stacked(last[at], (None,) * (last[at].ndim - 1)))
    return [*(last[at] for at in range(len(state))), *results[len(state) :]]


def _loop(limit: Tensor | None, condition: Tensor | None, state: Values, run: Step) -> Values:
    """`run` takes the condition and the state, and gives both and the scan outputs."""
    always = constant(True).reshape(() if condition is None else condition.shape)
    enters = (always if condition is None else condition).reshape(())

    def step(iteration: Tensor, state: Values) -> Values:
        """The state starts with the condition."""
        keep_going, *results = run(iteration, [always, *state[1:]])
        return [(always if condition is None else keep_going).reshape(()), *results]

    def counted_step(iteration: Tensor, state: Values) -> Values:
        keep_going, *results = step(iteration, [enters, *state])
        if not _is_true(keep_going):
            raise _MayStop
        return results

    def test(iteration: Tensor, state: Values) -> Tensor:
        goes_on: Tensor = state[0]
        return goes_on if limit is None else goes_on & (iteration < limit.reshape(()))

    trips = None if limit is None else known_elements(limit)
    if trips is not None and _is_true(enters):
        with suppress(_MayStop):
            return loops.repeat(maximum(trips.item(), 0), counted_step, state)
    return loops.repeat_while(test, step, [enters, *state])[1:]


@rule("Scan", links=_scan_links)
def scan(
    *inputs: Tensor,
    body: Subgraph,
    context: Context,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> Tensors:
    state, scanned = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]
    axes = [
        axis_of(axis, x.ndim)
        for x, axis in zip(scanned, scan_input_axes or [0] * len(scanned), strict=True)
    ]
    count, *others = (x.shape[axis] for x, axis in zip(scanned, axes))
    if not all(require_equal(count, other) for other in others):
        raise ValueError(f"needs inputs of one length, got {sorted({count, *others})}")

    def step(iteration: Tensor, state: Values) -> Values:
        directions = scan_input_directions or [0] * len(scanned)
        items = (
            apply(ge.GatherV2, x, count - 1 - iteration if backward else iteration, axis)
            for x, axis, backward in zip(scanned, axes, directions, strict=True)
        )
        return in_iteration(context, iteration)([*state, *items])

    results = list(loops.repeat(count, step, state))
    for at, backward in enumerate(scan_output_directions, len(state)):
        if backward:
            results[at] = apply(ge.ReverseV2, results[at], (0,))
    for at, axis in enumerate(scan_output_axes, len(state)):
        rank = results[at].ndim
        axis = axis_of(axis, rank)
        results[at] = results[at].transpose((*range(1, axis + 1), 0, *range(axis + 1, rank)))
    return results
