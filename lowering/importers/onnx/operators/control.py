"""If, Loop and Scan, as `scf.if` and `scf.while`."""

from collections.abc import Callable, Sequence
from functools import partial

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Spec
from msir.lowering.importers.onnx.rules import (
    Ints,
    Subgraph,
    ValueNeeded,
    axis_of,
    constant,
    known,
    rule,
)
from msir.lowering.importers.onnx.types import unsupported
from msir.runtime.functions.shape import stack
from msir.runtime.tensor import Tensor, is_constant, spec_of_tensor, wrap
from msir.runtime.tensor.control import Tensors, cond, while_loop
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.graph import current_graph, new_block

Step = Callable[[Tensor, Tensors], Tensors]
"""From the iteration number and the loop state to the next state, then the scan outputs."""

_MAX_UNROLL = 1024


def _specs(tensors: Tensors) -> list[Spec]:
    return [spec_of_tensor(x) for x in tensors]


def _listed(specs: Sequence[Spec]) -> str:
    return f"({', '.join(map(str, specs))})"


@rule("If")
def branch(condition: Tensor, then_branch: Subgraph, else_branch: Subgraph) -> Tensors:
    seen: list[list[Spec]] = []

    def arm(subgraph: Subgraph) -> Tensors:
        results = subgraph([])
        seen.append(_specs(results))
        if seen[0] != seen[-1]:
            change = f"from {_listed(seen[0])} to {_listed(seen[-1])}"
            raise unsupported(f"a change of type between the branches, {change},")
        return results

    return cond(condition.reshape(()), partial(arm, then_branch), partial(arm, else_branch))


def _result_specs(step: Step, state: Tensors) -> list[Spec] | None:
    """What one iteration gives, or None if it needs the number of the iteration to know a shape."""
    graph = current_graph()
    assert graph is not None
    with graph.inside(new_block([Spec((), t.I64), *_specs(state)])) as block:
        iteration, *carried = map(wrap, block.args)
        try:
            return _specs(step(iteration, carried))
        except ValueNeeded as error:
            if error.sources.isdisjoint(block.args):
                raise
            return None
        finally:
            block.drop_all_references()


def repeat(count: int, step: Step, state: Tensors) -> Tensors:
    """The last state, then the stacked scan outputs. A loop whose shapes change is unrolled."""
    specs, carried = _result_specs(step, state), len(state)
    if specs is None or specs[:carried] != _specs(state):
        return _unrolled(count, step, state)
    stacks = [
        constant(0, spec.dtype).broadcast_to((count, *spec.shape)) for spec in specs[carried:]
    ]

    def advance(values: Tensors) -> Tensors:
        iteration, *rest = values
        results = step(iteration, rest[:carried])
        filled = (
            apply(ge.TensorScatterUpdate, items, iteration.reshape((1, 1)), item.expand_dims(0))
            for items, item in zip(rest[carried:], results[carried:])
        )
        return [iteration + 1, *results[:carried], *filled]

    if not count:
        return [*state, *stacks]
    initial = [constant(0, t.I64), *state, *stacks]
    return while_loop(lambda values: values[0] < count, advance, initial)[1:]


def _unrolled(count: int, step: Step, state: Tensors) -> Tensors:
    if not 0 < count <= _MAX_UNROLL:
        raise unsupported(f"a loop of {count} iterations whose shapes depend on the iteration")
    rows = []
    for iteration in range(count):
        results = step(constant(iteration, t.I64), state)
        rows.append(results[len(state) :])
        state = results[: len(state)]
    return [*state, *map(stack, zip(*rows))]


@rule("Loop")
def loop(
    limit: Tensor | None = None,
    condition: Tensor | None = None,
    *state: Tensor,
    body: Subgraph,
    outputs: int,
) -> Tensors:
    always = constant(True).reshape(() if condition is None else condition.shape)

    def counted_step(iteration: Tensor, state: Tensors) -> Tensors:
        keep_going, *results = body([iteration, always, *state])
        if condition is not None and not (is_constant(keep_going) and known(keep_going).all()):
            raise unsupported("a loop that may stop early, and whose shapes depend on when,")
        return results

    def step(iteration: Tensor, state: Tensors) -> Tensors:
        return body([iteration, always, *state])[1:]

    if outputs > len(state) or _result_specs(step, state) != _specs(state):
        if limit is None:
            raise unsupported("a loop without a trip count, whose shapes depend on its iterations,")
        starts = condition is None or known(condition).all()
        return repeat(max(known(limit).item(), 0) if starts else 0, counted_step, state)

    def advance(values: Tensors) -> Tensors:
        iteration, _, *carried = values
        keep_going, *results = body([iteration, always, *carried])
        return [iteration + 1, (always if condition is None else keep_going).reshape(()), *results]

    def test(values: Tensors) -> Tensor:
        iteration, keep_going, *_ = values
        return keep_going if limit is None else keep_going & (iteration < limit.reshape(()))

    enters = (always if condition is None else condition).reshape(())
    return while_loop(test, advance, [constant(0, t.I64), enters, *state])[2:]


@rule("Scan")
def scan(
    *inputs: Tensor,
    body: Subgraph,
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
    count, *others = {x.shape[axis] for x, axis in zip(scanned, axes)}
    if others:
        raise ValueError(f"needs inputs of one length, got {sorted([count, *others])}")

    def step(iteration: Tensor, state: Tensors) -> Tensors:
        directions = scan_input_directions or [0] * len(scanned)
        items = (
            apply(ge.GatherV2, x, count - 1 - iteration if backward else iteration, axis)
            for x, axis, backward in zip(scanned, axes, directions, strict=True)
        )
        return body([*state, *items])

    results = list(repeat(count, step, state))
    for at, backward in enumerate(scan_output_directions, len(state)):
        if backward:
            results[at] = apply(ge.ReverseV2, results[at], (0,))
    for at, axis in enumerate(scan_output_axes, len(state)):
        rank = results[at].ndim
        axis = axis_of(axis, rank)
        results[at] = results[at].transpose((*range(1, axis + 1), 0, *range(axis + 1, rank)))
    return results
