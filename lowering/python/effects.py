"""The effects of a graph on the caller's objects, which the host replays after each run."""

from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from msir.dialects.diagnostics import refusal
from msir.lowering.python.edits import edit_between
from msir.lowering.python.environment import Address
from msir.lowering.python.guards import Like
from msir.lowering.python.journal import Attribute, Change, SharedAttribute
from msir.lowering.python.objects import store, stored
from msir.lowering.python.results import Outcome, Results
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import (
    UNBOUND,
    LocalVariable,
    ReplayableIterator,
    python_type,
    reachable,
    varies,
)
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor

Effect = Callable[[Outcome], None]


def is_python_state(place: Any) -> bool:
    return isinstance(place, Attribute) or not isinstance(
        place, Tensor | LocalVariable | ReplayableIterator
    )


def replay(state: EvaluatorState, results: Results, change: Change, old: Any) -> Effect:
    """Return the effect that takes a place from the snapshot `old` to that of `change`."""
    place, new = change
    if isinstance(place, Attribute):
        owner, name, value = results.existing(place.owner), place.name, results.builder(new)
        return lambda outcome: _assign(owner(outcome), name, value(outcome))
    if id(place) in state.inputs or state.is_captured(place):
        target = results.existing(place)
    else:
        target = _fields_of_argument(state, place)
    apply, items = edit_between(place, old, new)
    builders = list(map(results.builder, items))
    return lambda outcome: apply(target(outcome), [make(outcome) for make in builders])


def _fields_of_argument(state: EvaluatorState, fields: Any) -> Callable[[Outcome], Any]:
    for position, argument in enumerate(state.arguments):
        if getattr(argument, "__dict__", None) is fields:
            return lambda outcome: vars(outcome.objects[position])
    raise refusal(
        TypeError("a graph cannot change the attributes of an object that is passed to it")
    )


def _assign(owner: Any, name: str, value: Any) -> None:
    if isinstance(owner, Parameter) and value is not UNBOUND:
        # Other compilations guard a Parameter by its version.
        Parameter.__setattr__(owner, name, value)
    else:
        store(owner, name, value)


def _carriable(state: EvaluatorState, old: Any, new: Any) -> Like | None:
    """A carried list is a copy, so the graph must neither change it nor put it back."""
    captured = state.captured
    lists = {id(captured.original(value)) for value in reachable([old]) if type(value) is list}
    kept = (id(captured.original(value)) for value in reachable([new]))
    is_dropped = lists.isdisjoint(state.touched) and lists.isdisjoint(kept)
    return Like.of(old) if is_dropped else None


def replaced_inputs(
    state: EvaluatorState, changes: Sequence[Change]
) -> Iterator[tuple[Address, Like]]:
    """Yield where the graph replaces a guarded value, which would compile it on every call.

    Each place comes with a pattern that covers both the old value and the new one.
    """
    captured = state.captured
    for place, new in changes:
        if isinstance(place, Attribute):
            if (
                isinstance(place, SharedAttribute)
                or not state.is_outside(place.owner)
                or isinstance(place.owner, type | ModuleType)
            ):
                continue
            old = stored(place.owner, place.name)
            is_read = captured.has_read(place.owner, place.name)
            if is_read and (like := _carriable(state, old, new)) and python_type(new) is type(old):
                yield (id(place.owner), place.name), like.widened(new)
        elif isinstance(place, dict | list) and (original := captured.original(place)) is not place:
            before, after = (
                part if isinstance(part, dict) else dict(enumerate(part))
                for part in (state.journal.snapshot(place), new)
            )
            for key, old in before.items():
                new_item = after.get(key, old)
                # A constant number stays one, since the program may need it to be.
                is_computed = isinstance(new_item, Tensor) or varies(new_item)
                if (
                    is_computed
                    and new_item is not old
                    and (like := _carriable(state, old, new_item))
                ):
                    yield (id(original), key), like.widened(new_item)
