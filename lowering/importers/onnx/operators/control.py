"""If, Loop and Scan, as `scf.if` and `scf.while`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Spec
from msir.dialects.symbolic import Dim, identical, maximum, require_equal
from msir.lowering.importers.onnx.rules import Ints, Subgraph, axis_of, constant, rule
from msir.runtime.functions import ragged
from msir.runtime.functions.creation import full
from msir.runtime.functions.ragged import Joined
from msir.runtime.functions.shape import stack
from msir.runtime.tensor import Tensor, is_constant, spec_of_tensor
from msir.runtime.tensor.control import Tensors, check
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.extents import bind, known_elements
from msir.runtime.tensor.graph import Graph, current_graph

Step = Callable[[Tensor, Tensors], Tensors]
"""From the iteration number and the loop state to the next state, then the scan outputs."""

_MAX_UNROLL = 1024


@rule("If", controls=(0,))
def branch(condition: Tensor, then_branch: Subgraph, else_branch: Subgraph) -> Tensors:
    return ragged.cond(condition.reshape(()), partial(then_branch, []), partial(else_branch, []))


class _LoopTypes(NamedTuple):
    """The types of a loop's state, and the Specs of what it collects in one iteration."""

    state: Sequence[Joined]
    items: Sequence[Spec]

    @classmethod
    def of(cls, step: Step, state: Tensors) -> "_LoopTypes":
        (_, *joins), specs = ragged.loop_types(
            _graph(), lambda values: [values[0], *step(values[0], values[1:])], [_zero(), *state]
        )
        return cls(joins, specs[1 + len(state) :])

    @property
    def are_invariant(self) -> bool:
        items = (Joined.of(_graph(), spec) for spec in self.items)
        return not any(join.axes for join in (*self.state, *items))


def _graph() -> Graph:
    graph = current_graph()
    assert graph is not None
    return graph


def _zero() -> Tensor:
    return constant(0, t.I64)


def _new_capacity() -> int:
    return Dim(_graph().symbols.capacity(), _graph().symbols)


class _Collector:
    """One scan output, in a buffer of `rows` items, beside the extents that only the loop knows."""

    def __init__(self, item: Spec, rows: int) -> None:
        self._axes = Joined.of(_graph(), item).axes
        self._bound = tuple(
            _new_capacity() if at in self._axes else n for at, n in enumerate(item.shape)
        )
        self.initial = [full((rows, *self._bound), constant(0, item.dtype))]
        self.initial += [full((len(self._axes),), _zero())] * bool(self._axes)

    def add(self, carried: Iterator[Tensor], iteration: Tensor, item: Tensor) -> Tensors:
        items, rest = next(carried), []
        if self._axes:
            (lengths, item), last = ragged.padded(item, self._bound, self._axes), next(carried)
            message = "a scan output needs the same extents in every iteration, got {0} and {1}"
            check((iteration == 0) | (lengths == last).all(), ValueError, message, last, lengths)
            rest.append(lengths)
        place = iteration.reshape((1, 1))
        return [apply(ge.TensorScatterUpdate, items, place, item.expand_dims(0)), *rest]

    def result(self, carried: Iterator[Tensor]) -> Tensor:
        items, axes = next(carried), [axis + 1 for axis in self._axes]
        return ragged.unpadded(items, next(carried), axes) if axes else items


def _run(
    test: Callable[[Tensor, Tensors], Tensor],
    step: Step,
    state: Tensors,
    types: _LoopTypes,
    count: int | None,
) -> Tensors:
    """The last state, then the stacked scan outputs. `count` is None if only the loop can tell it."""
    is_open, size = count is None and bool(types.items), len(state)
    rows = _new_capacity() if is_open else 0 if count is None else count
    collectors = [_Collector(item, rows) for item in types.items]

    def advance(values: Tensors) -> Tensors:
        iteration, carried = values[0], iter(values[1 + size :])
        if is_open:
            # This binding is where a call finds out that it needs more rows.
            bind(iteration + 1, rows)
        results = step(iteration, values[1 : 1 + size])
        added = (
            each.add(carried, iteration, item) for each, item in zip(collectors, results[size:])
        )
        return [iteration + 1, *results[:size], *chain.from_iterable(added)]

    buffers = [x for collector in collectors for x in collector.initial]
    values: Tensors = [_zero(), *state, *buffers]
    if count is None or not identical(count, 0):
        fixed = [Joined(spec_of_tensor(x)) for x in (_zero(), *buffers)]
        joins = [fixed[0], *types.state, *fixed[1:]]
        values = ragged.while_loop(lambda xs: test(xs[0], xs[1:]), advance, values, joins)
    carried = iter(values[1 + size :])
    stacks = [collector.result(carried) for collector in collectors]
    if is_open:
        done = bind(values[0], rows)
        stacks = [items[:done] for items in stacks]
    return [*values[1 : 1 + size], *stacks]


def repeat(count: int, step: Step, state: Tensors) -> Tensors:
    """The last state, then the stacked scan outputs. A short loop whose shapes change is unrolled."""
    can_unroll = type(count) is int and 0 < count <= _MAX_UNROLL
    try:
        types = _LoopTypes.of(step, state)
    except (TypeError, ValueError, NotImplementedError):
        # With the number of each iteration at hand, the body may still have a type.
        if not can_unroll:
            raise
        return _unrolled(count, step, state)
    if can_unroll and not types.are_invariant:
        return _unrolled(count, step, state)
    return _run(lambda iteration, _: iteration < count, step, state, types, count)


def _unrolled(count: int, step: Step, state: Tensors) -> Tensors:
    rows = []
    for iteration in range(count):
        results = step(constant(iteration, t.I64), state)
        rows.append(results[len(state) :])
        state = results[: len(state)]
    return [*state, *map(stack, zip(*rows))]


def _is_true(condition: Tensor) -> bool:
    return is_constant(condition) and bool(condition.all())


class _MayStop(Exception):
    """A loop that was taken to be counted may end before its trip count."""


@rule("Loop", controls=(0, 1))
def loop(
    limit: Tensor | None = None, condition: Tensor | None = None, *state: Tensor, body: Subgraph
) -> Tensors:
    always = constant(True).reshape(() if condition is None else condition.shape)
    enters = (always if condition is None else condition).reshape(())

    def step(iteration: Tensor, state: Tensors) -> Tensors:
        """The state starts with the condition."""
        keep_going, *results = body([iteration, always, *state[1:]])
        return [(always if condition is None else keep_going).reshape(()), *results]

    def counted_step(iteration: Tensor, state: Tensors) -> Tensors:
        keep_going, *results = step(iteration, [enters, *state])
        if not _is_true(keep_going):
            raise _MayStop
        return results

    def test(iteration: Tensor, state: Tensors) -> Tensor:
        return state[0] if limit is None else state[0] & (iteration < limit.reshape(()))

    trips = None if limit is None else known_elements(limit)
    if trips is not None and _is_true(enters):
        with suppress(_MayStop):
            return repeat(maximum(trips.item(), 0), counted_step, state)
    initial = [enters, *state]
    return _run(test, step, initial, _LoopTypes.of(step, initial), None)[1:]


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
    count, *others = (x.shape[axis] for x, axis in zip(scanned, axes))
    if not all(require_equal(count, other) for other in others):
        raise ValueError(f"needs inputs of one length, got {sorted({count, *others})}")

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
