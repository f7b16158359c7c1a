"""Evaluating identical layers once: a call of a Cell may copy the operators of an earlier one.

That needs a renaming under which the new call would read all that the earlier one read. The reads
are then made on the new objects too, so the guards and the weights are those of an evaluation.
"""

from collections.abc import Callable, Sequence, Sized
from contextvars import copy_context
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
from xdsl.dialects.builtin import CallSiteLoc, LocationAttr, NameLoc, StringAttr
from xdsl.ir import SSAValue

from msir.dialects import ge
from msir.dialects.names import identifier
from msir.lowering.python.dependencies import Dependencies, Renaming, has_own_fields
from msir.lowering.python.guards import has_elements
from msir.lowering.python.journal import is_unchanged
from msir.lowering.python.objects import state_of, stored
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import ATOMS, Conflict, reachable
from msir.runtime.cell import CellBase
from msir.runtime.number import Number
from msir.runtime.tensor import Tensor, birth_of, clock, storage_of, wrap
from msir.runtime.tensor.storage import Contents

_LEAST_OPERATORS = 16
"""A shorter call is as quick to evaluate as to compare."""
_MOST_CANDIDATES = 4
"""How many evaluations of one class are kept, for layers that alternate."""
_CONSTANTS = (ge.Const, ge.Dims, ge.BroadcastTo)
"""Staging looks into these, so no other value can stand for one."""


class Replays:
    """The evaluations of one attempt that a later call may copy."""

    def __init__(self, state: EvaluatorState) -> None:
        self._state = state
        self._known: dict[type, list[_Evaluation]] = {}

    def call(self, cell: CellBase, given: Sequence[Any], path: str, run: Callable[[], Any]) -> Any:
        """The result of `run`, which calls `cell`. `given` has the method and the arguments."""
        state, known = self._state, self._known.setdefault(type(cell), [])
        inputs = _flattened(state, (cell, *given))
        if inputs is None or (context := _context_of(state)) is None:
            return run()
        for earlier in known:
            with state.monitor.off():
                match = earlier.match(inputs) if earlier.context == context else None
            if match is not None:
                return earlier.replay(*match, path)
        evaluation = _Evaluation(state, inputs, context, path)
        result = evaluation.record(run)
        if evaluation.is_repeatable:
            known[:] = [evaluation, *known][:_MOST_CANDIDATES]
        return result


def _flattened(state: EvaluatorState, values: Sequence[Any]) -> list[Any] | None:
    """`values` without their tuples, or None if one was made in the graph and may still change."""
    flat: list[Any] = []
    for value in values:
        if type(value) in (tuple, Number):
            parts = value if type(value) is tuple else (value._kind, value._tensor)
            if (inner := _flattened(state, parts)) is None:
                return None
            flat += [type(value), len(parts), *inner]
        elif isinstance(value, (*ATOMS, type)) or _is_plain(value) or state.is_outside(value):
            is_view = isinstance(value, Tensor) and state.views.may_be_view(value)
            flat += state.captured.original(value), is_view
        else:
            return None
    return flat


def _is_plain(value: Any) -> bool:
    return type(value) is Tensor and not has_own_fields(value)


def _context_of(state: EvaluatorState) -> tuple[object, ...] | None:
    """All that a call may depend on besides its Dependencies, or None if that cannot be told."""
    if state.touched or state.attributes or state.mode.carried or state.modes.started is not None:
        # Objects have been written, or the age of a Tensor decides whether it is cast.
        return None
    env = state.symbols
    growing: list[Sized] = [state.aliases, state.exceptions, state.open_generators]
    return (
        state.block,
        state.modes,
        state.is_speculative,
        *map(len, (*growing, env.facts.symbols, env.substitutions)),
        *map(_Identity, (*state.handlers, *copy_context().values())),
    )


class _Identity:
    def __init__(self, value: Any) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self._value is other._value


class _Evaluation:
    """One call that was evaluated, with its operators, its writes and its result."""

    def __init__(
        self, state: EvaluatorState, inputs: Sequence[Any], context: object, path: str
    ) -> None:
        self._state, self._inputs, self.context = state, inputs, context
        self._path, self._location = path, state.location
        self._reads = Dependencies(next(clock))
        self.is_repeatable = False

    def record(self, run: Callable[[], Any]) -> Any:
        state, last = self._state, self._state.block.last_op
        staged = [(x, y) for x in self._inputs if _is_plain(x) and (y := storage_of(x).staged)]
        names = [state.names.of(value) for _, value in staged]
        with state.captured.recording(self._reads), state.journal.watching() as transaction:
            result = run()
        self._ops = [*takewhile(lambda op: op is not last, reversed(state.block.ops))][::-1]
        if len(self._ops) < _LEAST_OPERATORS or not self._reads.is_repeatable:
            return result
        written = [
            place
            for place, old in transaction.changes.values()
            if not is_unchanged(place, old, state.journal.snapshot(place))
        ]
        made = [value for value in reachable([result]) if type(value) is not tuple]
        self.is_repeatable = (
            _context_of(state) == self.context
            and all(isinstance(op, ge.Operator) and type(op) is not ge.Gradient for op in self._ops)
            and all(map(self._is_state, written))
            and all(map(self._can_be_rebuilt, made))
        )
        if self.is_repeatable:
            self._result = result
            self._writes = [(tensor, state.read(tensor)) for tensor in written]
            self._made = {id(x): state.read(x) for x in made if birth_of(x) > self._reads.start}
            after = ((tensor, state.names.of(value)) for tensor, value in staged)
            self._renamed_arguments = [new for new, old in zip(after, names) if new[1] != old]
            self._names = {y: state.names.of(y) for op in self._ops for y in op.results}
        return result

    def _is_state(self, place: Any) -> bool:
        """Whether `place` is like a cache. A trainable Parameter means an optimizer."""
        is_trained = isinstance(place, Tensor) and vars(place).get("requires_grad")
        return isinstance(place, Tensor) and self._state.is_captured(place) and not is_trained

    def _can_be_rebuilt(self, result: Any) -> bool:
        if isinstance(result, Tensor) and birth_of(result) < self._reads.start:
            return True
        return _is_plain(result) and not self._state.views.may_be_view(result)

    @cached_property
    def _shared(self) -> dict[int, Any]:
        roots = map(self._state.captured.original, self._reads.fixed.values())
        return {id(value): value for value in state_of(roots, {})}

    @cached_property
    def _fixed_values(self) -> set[SSAValue]:
        return {x for x in reachable(self._reads.fixed.values()) if isinstance(x, SSAValue)}

    @cached_property
    def _outside_values(self) -> set[SSAValue]:
        held = (*self._made.values(), *(contents for _, contents in self._writes))
        used = (*(x for op in self._ops for x in op.operands), *held)
        return {x for x in used if isinstance(x, SSAValue) and x not in self._names}

    def match(self, inputs: Sequence[Any]) -> tuple[Renaming, dict[SSAValue, SSAValue]] | None:
        """How a call on `inputs` renames the objects and the SSA values of this one, if it does."""
        renaming, original = Renaming(self._shared), self._state.captured.original
        if len(inputs) != len(self._inputs) or not all(map(renaming.add, self._inputs, inputs)):
            return None
        for owner, name, value in self._reads.attributes.values():
            if not renaming.add(value, stored(renaming[original(owner)], name)):
                return None
        read = [(old, renaming[old], held) for old, held in self._reads.tensors.values()]
        written = [renaming[tensor] for tensor, _ in self._writes]
        if not renaming.is_consistent() or not self._are_independent(read, written):
            return None
        values = {value: value for value in self._fixed_values}
        for old, new, held in read:
            # What a Tensor held after the call's own write to it is among the operators.
            is_inside = isinstance(held, SSAValue) and held in self._names
            if is_inside and old in self._state.views:
                return None
            if not is_inside and not self._pair(held, self._state.read(new), values):
                return None
        return (renaming, values) if self._outside_values <= values.keys() else None

    def _are_independent(
        self, read: Sequence[tuple[Tensor, Tensor, Contents]], written: Sequence[Tensor]
    ) -> bool:
        """Whether each Tensor holds its own elements, so that no write shows in another."""
        state = self._state
        tensors = [tensor for old, new, _ in read for tensor in (old, new)]
        # Whether a reshape of a view is a view again depends on its layout.
        renamed = [tensor for old, new, _ in read if old is not new for tensor in (old, new)]
        if any(map(state.views.may_be_view, tensors if written else renamed)):
            return False
        return not any(map(state.views.is_base, written)) and not any(
            state.aliases.keys_of(tensor) or type(state.journal.snapshot(tensor)) is Conflict
            for tensor in (*tensors, *written)
        )

    def _pair(self, old: Contents, new: Contents, values: dict[SSAValue, SSAValue]) -> bool:
        if isinstance(old, np.ndarray):
            return isinstance(new, np.ndarray) and (old is new or has_elements(old, new))
        if isinstance(new, np.ndarray):
            return False
        stopped = self._state.without_gradient
        is_alike = old is new or (
            (old.type is new.type or old.type == new.type)
            and not any(isinstance(value.owner, _CONSTANTS) for value in (old, new))
            and (old in stopped) == (new in stopped)
        )
        return is_alike and values.setdefault(old, new) is new

    def replay(self, renaming: Renaming, values: dict[SSAValue, SSAValue], path: str) -> Any:
        state = self._state
        for owner, name, _ in self._reads.attributes.values():
            state.captured.read_attribute(renaming[state.captured.original(owner)], name)
        state.captured.fix(*self._reads.fixed.values())
        for argument, (text, is_provisional) in self._renamed_arguments:
            state.name(renaming[argument], text, is_assigned=not is_provisional)
        relocated = _relocation(self._location, state.location, self._path, path)
        prefixes = [f"{identifier(each.partition('.')[2])}." for each in (self._path, path)]
        for op in self._ops:
            copy = op.clone_without_regions(values, clone_name_hints=False)
            state.insert(copy, relocated(op.location))
            for old, new in zip(op.results, copy.results):
                state.names.copy(self._names[old], new, *prefixes)
                if old in state.without_gradient:
                    state.without_gradient.add(new)

        def renamed(contents: Contents) -> Contents:
            return values[contents] if isinstance(contents, SSAValue) else contents

        for tensor, contents in self._writes:
            state.store(renaming[tensor], renamed(contents))
        made = {key: wrap(renamed(contents)) for key, contents in self._made.items()}

        def rebuilt(value: Any) -> Any:
            if type(value) is tuple:
                return tuple(map(rebuilt, value))
            return made[id(value)] if id(value) in made else renaming[value]

        return rebuilt(self._result)


def _relocation(
    old: LocationAttr, new: LocationAttr, old_path: str, new_path: str
) -> Callable[[LocationAttr], LocationAttr]:
    """Moves call stacks from under the frame `old` to under `new`, with the paths of their Cells."""
    moved = {id(old): new}

    def relocated(location: Any) -> Any:
        if id(location) not in moved:
            moved[id(location)] = rebuilt(location)
        return moved[id(location)]

    def rebuilt(location: LocationAttr) -> LocationAttr:
        if type(location) is CallSiteLoc:
            return CallSiteLoc(relocated(location.callee), relocated(location.caller))
        if type(location) is NameLoc and location.desc.data.startswith(f"{old_path}."):
            path = new_path + location.desc.data.removeprefix(old_path)
            return NameLoc(StringAttr(path), location.location)
        return location

    return relocated
