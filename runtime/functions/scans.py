"""Prefix scans by recursive doubling (Hillis and Steele), for any associative function."""

from collections.abc import Callable, Sequence

from msir.dialects import ge
from msir.dialects.symbolic import is_static
from msir.runtime.functions.arithmetic import maximum, where
from msir.runtime.functions.creation import iota
from msir.runtime.functions.shape import concat
from msir.runtime.tensor import Tensor, control
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.extents import tensor_of

State = Sequence[Tensor]
Combine = Callable[[State, State], State]
"""From the totals of an earlier and of a later stretch, that of both."""


def prefix_scan(combine: Combine, *items: Tensor) -> State:
    """The inclusive scan along the first axis, which all of `items` share."""
    count, reach = items[0].shape[0], 1
    if not is_static((count,)):
        return _looped(combine, items, count)
    while reach < count:
        joined = combine([x[:-reach] for x in items], [x[reach:] for x in items])
        items = tuple(concat([x[:reach], rest]) for x, rest in zip(items, joined))
        reach *= 2
    return items


def _looped(combine: Combine, items: State, count: int) -> State:
    """The number of steps depends on a symbolic extent, so they are a loop in the graph."""
    places = iota(count)

    def step(state: State) -> State:
        reach, *totals = state
        sources, has_source = maximum(places - reach, 0).expand_dims(1), places >= reach
        joined = combine([apply(ge.GatherNd, x, sources) for x in totals], totals)
        return reach * 2, *(
            where(has_source.reshape((count, *[1] * (x.ndim - 1))), new, x)
            for x, new in zip(totals, joined)
        )

    return control.while_loop(lambda state: state[0] < count, step, (tensor_of(1), *items))[1:]


def segmented_scan(
    combine: Callable[[Tensor, Tensor], Tensor], keys: Tensor, values: Tensor
) -> Tensor:
    """A scan of `values` that starts again where their sorted `keys` change."""

    def within_segments(earlier: State, later: State) -> State:
        return later[0], where(earlier[0] == later[0], combine(earlier[1], later[1]), later[1])

    spread = keys.reshape((keys.size, *[1] * (values.ndim - 1)))
    return prefix_scan(within_segments, spread, values)[1]
