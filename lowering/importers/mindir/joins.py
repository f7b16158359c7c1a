"""Carrying a `State` out of a branch and round a loop. Only the leaves that differ are carried."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from msir.dialects.dtypes import Spec
from msir.dialects.symbolic import Dim, depends_on_data, identical
from msir.lowering.importers.core.loops import repeat_while
from msir.lowering.importers.core.rules import constant, unsupported
from msir.lowering.importers.mindir.memory import Memory, State
from msir.runtime.functions import ragged
from msir.runtime.functions.creation import full
from msir.runtime.number import Number, as_scalar
from msir.runtime.tensor import Tensor, is_constant, spec_of_tensor
from msir.runtime.tensor.graph import current_graph, new_block

Path = tuple[Any, ...]
"""A key of a State, and then positions in nested sequences."""
Leaves = dict[Path, Any]

_ABSENT = object()


class _Container(NamedTuple):
    """It stands at the path of a sequence, whose items have longer paths."""

    kind: Any
    length: int


class _Widened(Exception):
    """An iteration changed a leaf that the loop did not carry."""


def _flattened(state: State) -> Leaves:
    leaves: Leaves = {}

    def add(path: Path, value: Any) -> None:
        is_sequence = isinstance(value, tuple | list)
        leaves[path] = _Container(type(value), len(value)) if is_sequence else value
        for at, item in enumerate(value if is_sequence else ()):
            add((*path, at), item)

    for key, value in state.items():
        add((key,), value)
    return leaves


def _rebuilt(leaves: Leaves) -> State:
    def value(path: Path) -> Any:
        if not isinstance(leaf := leaves[path], _Container):
            return leaf
        items = [value((*path, at)) for at in range(leaf.length)]
        return leaf.kind(items) if leaf.kind in (tuple, list) else leaf.kind(*items)

    return {path[0]: value(path) for path in leaves if len(path) == 1}


def _is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b) or isinstance(a, Tensor | Number):
        return a is b
    return identical(a, b) if type(a) is Dim else bool(a == b)


def _blank(spec: Spec) -> Tensor:
    return full([0 if depends_on_data(n) else n for n in spec.shape], constant(0, spec.dtype))


def _tensor(state: State, leaf: Any) -> Tensor:
    if not isinstance(leaf, Tensor | Number | int | float | Dim):
        raise unsupported("a sequence, a function or an option that differs from path to path")
    return state.get(id(leaf), leaf) if isinstance(leaf, Tensor) else as_scalar(leaf)


class Scope:
    """A branch or a loop. A MindIR function captures nothing, so `entry` holds all that it can see."""

    def __init__(self, memory: Memory, entry: State, weights: Iterable[Tensor]) -> None:
        self._memory, self._entry, self._leaves = memory, entry, _flattened(entry)
        self._outer = {*map(id, self._leaves.values()), *map(id, weights), *entry}

    def _is_outer(self, leaf: Any) -> bool:
        is_staged = isinstance(leaf, Tensor | Number) or (
            type(leaf) is Dim and depends_on_data(leaf)
        )
        return not is_staged or id(leaf) in self._outer

    def _leaving(self, state: State) -> Leaves:
        return _flattened(
            {key: x for key, x in state.items() if type(key) is not int or key in self._outer}
        )

    def _at(self, leaves: Leaves, path: Path) -> Any:
        """A handle that has not been written is its own value."""
        return leaves.get(path, self._memory.handles[path[0]] if type(path[0]) is int else _ABSENT)

    def _joined(self, path: Path, carrier: Tensor, sources: Sequence[Any]) -> Any:
        if not any(isinstance(leaf, Tensor) for leaf in sources):
            return Number(carrier)
        joined = carrier.copy()
        for leaf in sources:
            if isinstance(leaf, Tensor) and type(path[0]) is not int:
                self._memory.may_alias(joined, leaf)
        return joined

    def branch(self, condition: Tensor, *arms: Callable[[], State]) -> State:
        """Where only one arm has a key, the other gives zeros for it."""
        if is_constant(condition):
            return arms[0 if condition else 1]()
        graph, blocks, states = current_graph(), [new_block(), new_block()], []
        assert graph is not None
        for block, arm in zip(blocks, arms):
            with graph.inside(block):
                states.append(arm())
        sides = [*map(self._leaving, states)]
        leaves, carried = sides[0] | sides[1], {}
        for path in leaves:
            pair = [self._at(side, path) for side in sides]
            given = [leaf for leaf in pair if leaf is not _ABSENT]
            if not (_is_same(given[0], given[-1]) and self._is_outer(given[0])):
                carried[path] = pair
        results: list[dict[Path, Tensor]] = []
        for at, block in enumerate(blocks):
            with graph.inside(block):
                own = {path: pair[at] for path, pair in carried.items() if pair[at] is not _ABSENT}
                results.append({path: _tensor(states[at], leaf) for path, leaf in own.items()})
        for block, own, other in zip(blocks, results, results[::-1]):
            with graph.inside(block):
                own |= {path: _blank(spec_of_tensor(other[path])) for path in other.keys() - own}
        ordered = [[own[path] for path in carried] for own in results]
        for path, y in zip(carried, ragged.join_branches(graph, condition, blocks, ordered)):
            leaves[path] = self._joined(path, y, carried[path])
        return _rebuilt(leaves)

    def loop(self, test: Callable[[State], Tensor], body: Callable[[State], State]) -> State:
        """`body` is staged until no further leaf changes. A key that it leaves out keeps its value."""
        leaves = dict(self._leaves)
        carried: dict[Path, list[Any]] = {}
        """The leaves that each path has been seen to hold, the first of them on entry."""
        specs: dict[Path, Spec] = {}

        def state_of(values: Sequence[Tensor]) -> State:
            pairs = zip(carried.items(), values)
            return _rebuilt(
                leaves | {path: self._joined(path, x, seen) for (path, seen), x in pairs}
            )

        def step(iteration: Tensor, values: Sequence[Tensor]) -> list[Tensor]:
            state = body(state_of(values))
            found, count = self._leaving(state), len(carried)
            for path, leaf in found.items():
                old = self._at(leaves, path)
                if path in carried:
                    carried[path].append(leaf)
                elif old is _ABSENT and self._is_outer(leaf):
                    leaves[path] = leaf
                elif not _is_same(old, leaf):
                    carried[path], specs[path] = [old, leaf], spec_of_tensor(_tensor(state, leaf))
            if len(carried) > count:
                raise _Widened
            pairs = zip(carried, values)
            return [_tensor(state, found[path]) if path in found else x for path, x in pairs]

        while True:
            initial = [
                _blank(specs[path]) if first is _ABSENT else _tensor(self._entry, first)
                for path, (first, *_) in carried.items()
            ]
            with suppress(_Widened):
                return state_of(repeat_while(lambda _, xs: test(state_of(xs)), step, initial))
