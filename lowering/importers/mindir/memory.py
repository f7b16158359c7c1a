"""MindIR's in-place writes, as values.

A Tensor that the program holds is a *handle*, which staging never changes. Its current value is in
the `State`, under its `id`, so that a write crosses a branch or a loop like any other value.
"""

from collections import defaultdict
from typing import Any

from msir.lowering.importers.core.rules import unsupported
from msir.runtime.tensor import Tensor

State = dict[Any, Any]
"""An int key is the `id` of a handle that has been written. The other keys are the evaluator's."""


def writes_of(state: State) -> State:
    return {key: value for key, value in state.items() if type(key) is int}


class Memory:
    def __init__(self) -> None:
        self.handles: dict[int, Tensor] = {}
        """They are kept alive, so that no `id` is used again."""
        self._aliases = defaultdict[int, list[int]](list)
        self._stale: set[int] = set()

    def may_alias(self, a: Tensor, b: Tensor) -> None:
        """Note that a write to either may change the other, which is then refused if it is read."""
        self.handles |= {id(a): a, id(b): b}
        self._aliases[id(a)].append(id(b))
        self._aliases[id(b)].append(id(a))

    def read(self, state: State, handle: Tensor) -> Tensor:
        if id(handle) in self._stale:
            raise unsupported(
                "reading a Tensor after a write to a view of it, or to a result of a branch or a "
                "loop that may be the same Tensor,"
            )
        value: Tensor = state.get(id(handle), handle)
        return value

    def write(self, state: State, handle: Tensor, value: Tensor) -> None:
        self.handles[id(handle)], state[id(handle)] = handle, value
        reached, pending = {id(handle)}, [id(handle)]
        while pending:
            found = set(self._aliases[pending.pop()]) - reached
            reached |= found
            pending += found
        self._stale |= reached - {id(handle)}
