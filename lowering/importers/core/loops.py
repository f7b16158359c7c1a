"""Branches and loops whose values may change their extents, or be sequences and optionals."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Spec
from msir.dialects.symbolic import Dim, identical
from msir.lowering.importers.core.containers import Layout, flattened, rebuilt
from msir.lowering.importers.core.rules import constant
from msir.runtime.functions import ragged
from msir.runtime.functions.creation import full
from msir.runtime.functions.ragged import Joined
from msir.runtime.functions.shape import stack
from msir.runtime.tensor import Tensor, is_constant, spec_of_tensor
from msir.runtime.tensor.control import Tensors, check
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.extents import bind
from msir.runtime.tensor.graph import Graph, current_graph, new_block

Values = Sequence[Any]
Step = Callable[[Tensor, Values], Values]
"""From the iteration number and the loop state to the next state, then the scan outputs."""

_MAX_UNROLL = 1024


def is_unrollable(count: int) -> bool:
    return type(count) is int and 0 < count <= _MAX_UNROLL


class LoopTypes(NamedTuple):
    """The types of a loop's state, and the Specs of what it collects in one iteration."""

    state: Sequence[Joined]
    items: Sequence[Spec]

    @classmethod
    def of(cls, step: Step, state: Tensors) -> "LoopTypes":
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


def run_loop(
    test: Callable[[Tensor, Tensors], Tensor],
    step: Step,
    state: Tensors,
    types: LoopTypes,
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


def repeat(count: int, step: Step, state: Values) -> Values:
    """The last state, then the stacked scan outputs. A short loop whose shapes change is unrolled."""
    can_unroll = is_unrollable(count)
    if not all(isinstance(x, Tensor) for x in state):
        if can_unroll:
            return _unrolled(count, step, state)
        return repeat_while(lambda iteration, _: iteration < count, step, state, count)
    try:
        types = LoopTypes.of(step, state)
    except (TypeError, ValueError, NotImplementedError):
        # With the number of each iteration at hand, the body may still have a type.
        if not can_unroll:
            raise
        return _unrolled(count, step, state)
    if can_unroll and not types.are_invariant:
        return _unrolled(count, step, state)
    return run_loop(lambda iteration, _: iteration < count, step, state, types, count)


def _unrolled(count: int, step: Step, state: Values) -> Values:
    rows = []
    for iteration in range(count):
        results = step(constant(iteration, t.I64), state)
        rows.append(results[len(state) :])
        state = results[: len(state)]
    return [*state, *map(stack, zip(*rows))]


class _Widened(Exception):
    """An iteration gave a value that the layouts of the state do not cover."""


def repeat_while(
    test: Callable[[Tensor, Values], Tensor], step: Step, state: Values, count: int | None = None
) -> Values:
    """As `run_loop`, for a state of any values. It finds their layouts and their types."""
    layouts = [*map(Layout.of, state)]

    def flat_step(iteration: Tensor, carried: Tensors) -> Tensors:
        results = step(iteration, rebuilt(layouts, carried))
        wider = [layout.joined(Layout.of(value)) for layout, value in zip(layouts, results)]
        if not all(map(Layout.is_same, layouts, wider)):
            layouts[:] = wider
            raise _Widened
        return [*flattened(layouts, results[: len(state)]), *results[len(state) :]]

    def flat_test(iteration: Tensor, carried: Tensors) -> Tensor:
        return test(iteration, rebuilt(layouts, carried))

    while True:
        with suppress(_Widened):
            types = LoopTypes.of(flat_step, initial := flattened(layouts, state))
            return rebuilt(layouts, run_loop(flat_test, flat_step, initial, types, count))


def branch(
    condition: Tensor, then: Callable[[], Values], otherwise: Callable[[], Values]
) -> Values:
    """As `ragged.cond`, for branches that give any values."""
    if is_constant(condition):
        return then() if condition else otherwise()
    graph, blocks, results, flat = _graph(), [new_block(), new_block()], [], []
    for block, arm in zip(blocks, (then, otherwise)):
        with graph.inside(block):
            results.append(arm())
    layouts = [Layout.of(a).joined(Layout.of(b)) for a, b in zip(*results, strict=True)]
    for block, values in zip(blocks, results):
        with graph.inside(block):
            flat.append(flattened(layouts, values))
    return rebuilt(layouts, ragged.join_branches(graph, condition, blocks, flat))
