"""Staging a MindIR program, whose control flow is functions that call one another.

An `if` is a Switch between two closures, and a loop is a cycle of tail calls. A tail call is taken
as a jump: it gives a State with the callee's arguments under the callee, and the callee's number
under `_NEXT`. Branches join such States, so a function that several paths reach is staged once,
under a test of that number. A cycle becomes a loop that runs while the number is its header's.
"""

from collections import ChainMap, Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from msir.dialects import dtypes as t
from msir.lowering.importers.core.graph import (
    Argument,
    Graph,
    Node,
    Ref,
    Weight,
    find,
    names_in,
    walk_graphs,
)
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.core.walk import Walker
from msir.lowering.importers.mindir.joins import Scope
from msir.lowering.importers.mindir.memory import Memory, State, writes_of
from msir.lowering.importers.mindir.values import Token
from msir.runtime.number import as_scalar
from msir.runtime.tensor import Tensor, contents, overwrite, wrap

CALL = "Call"
"""The operator of a node whose first input is a closure. Its rule binds the other inputs."""

_KEEP_HANDLES = frozenset(
    (CALL, "Partial", "MakeTuple", "make_list", "RealMakeTuple", "TupleGetItem", "RealTupleGetItem",
     "list_getitem", "ListGetItem")
)  # fmt: skip
_NEXT, _RESULT = "next", "result"
_RETURNED = -1
_NO_RESULT = object()
"""What a call gives if each of its paths raises or loops for ever."""


class Closure(NamedTuple):
    function: Graph
    arguments: tuple[Any, ...] = ()


class Choice(NamedTuple):
    """One of two closures. The condition is a Bool scalar."""

    condition: Tensor
    then: Any
    otherwise: Any


def bound(callee: Any, *arguments: Any) -> Closure | Choice:
    if isinstance(callee, Choice):
        return Choice(callee.condition, *(bound(arm, *arguments) for arm in callee[1:]))
    if not isinstance(callee, Closure):
        raise unsupported(f"a call of a {type(callee).__name__}")
    return Closure(callee.function, callee.arguments + arguments)


def _mapped(function: Any, value: Any) -> Any:
    """`function` of each Tensor in nested tuples and lists. Closures stay as they are."""
    if type(value) in (tuple, list):
        return type(value)(_mapped(function, item) for item in value)
    return function(value) if isinstance(value, Tensor) else value


def _reached(
    start: Graph, edges: Mapping[Graph, list[Graph]], barred: Collection[Graph]
) -> set[Graph]:
    found, pending = set[Graph](), [*edges[start]]
    while pending:
        if (function := pending.pop()) not in found and function not in barred:
            found.add(function)
            pending += edges[function]
    return found


def _reverse_postorder(main: Graph, callees: Mapping[Graph, list[Graph]]) -> list[Graph]:
    order, seen, stack = [], {main}, [(main, iter(callees[main]))]
    while stack:
        if (callee := next(stack[-1][1], None)) is None:
            order.append(stack.pop()[0])
        elif callee not in seen:
            seen.add(callee)
            stack.append((callee, iter(callees[callee])))
    return order[::-1]


class Evaluator:
    def __init__(self, main: Graph, walker: Walker) -> None:
        self._main, self._walker, self._memory = main, walker, Memory()
        self._callees = {
            function: [*find(Graph, [node.inputs for node in function.nodes])]
            for function in walk_graphs(main)
        }
        self._callers: dict[Graph, list[Graph]] = {function: [] for function in self._callees}
        for function, callees in self._callees.items():
            for callee in callees:
                self._callers[callee].append(function)
        self._numbers = {f: at for at, f in enumerate(_reverse_postorder(main, self._callees))}
        self._active = Counter[Graph]()
        self._headers: list[Graph] = []

    def run(self, inputs: Sequence[Tensor]) -> Any:
        """The result. The inputs and weights that the program writes to are written."""
        state: State = {}
        result = self._call(Closure(self._main, tuple(inputs)), state)
        if result is _NO_RESULT:
            # What has been staged raises when it runs.
            return ()
        result = _mapped(lambda x: self._memory.read(state, x).copy(), result)
        for handle in (*inputs, *self._walker.weights.values()):
            if (value := self._memory.read(state, handle)) is not handle:
                overwrite(handle, value)
        return result

    def _scope(self, state: State) -> Scope:
        return Scope(self._memory, state, self._walker.weights.values())

    def _call(self, callee: Closure | Choice, state: State) -> Any:
        """A call whose result is needed here. `state` gains its writes."""
        after = self._follow(self._jump(callee, state, self._callees), self._callees)
        state.update(writes_of(after))
        return after.get(_RESULT, _NO_RESULT)

    def _jump(self, callee: Closure | Choice, state: State, region: Collection[Graph]) -> State:
        """A tail call. A function in `region` that nothing else calls is staged in place."""
        if isinstance(callee, Choice):
            arms = [partial(self._jump, arm, state, region) for arm in callee[1:]]
            entry = writes_of(state) | {"callee": callee}
            return self._scope(entry).branch(callee.condition, *arms)
        function, arguments = callee
        if function in region and len(self._callers[function]) <= 1:
            return self._body(function, arguments, state, region)
        return writes_of(state) | {_NEXT: self._numbers[function], function: arguments}

    def _follow(self, state: State, region: Collection[Graph]) -> State:
        """Take the pending jumps into `region`, callers before their callees."""
        while targets := [key for key in state if isinstance(key, Graph) and key in region]:
            function = min(targets, key=self._numbers.__getitem__)
            rest = {key: value for key, value in state.items() if key is not function}
            enter = partial(self._enter, function, state, region)
            if rest.keys() - writes_of(rest).keys() == {_NEXT}:
                state = enter()
            else:
                state = self._scope(state).branch(self._is_next(function, state), enter, rest.copy)
        return state

    def _is_next(self, function: Graph, state: State) -> Tensor:
        return as_scalar(state[_NEXT], t.I64) == self._numbers[function]

    def _enter(self, function: Graph, state: State, region: Collection[Graph]) -> State:
        cycle = _reached(function, self._callees, self._headers)
        if function not in cycle:
            return self._body(function, state[function], state, region)
        inside = (cycle & _reached(function, self._callers, self._headers)) - {function}

        def iteration(state: State) -> State:
            return self._follow(self._body(function, state[function], state, inside), inside)

        entry = writes_of(state) | {_NEXT: self._numbers[function], function: state[function]}
        self._headers.append(function)
        try:
            last = self._scope(entry).loop(partial(self._is_next, function), iteration)
        finally:
            self._headers.pop()
        return {key: value for key, value in last.items() if key is not function}

    def _body(
        self, function: Graph, arguments: Sequence[Any], state: State, region: Collection[Graph]
    ) -> State:
        if self._active[function]:
            raise unsupported("recursion that is not a loop")
        if len(arguments) != len(function.inputs):
            raise ValueError(
                f"'{function.name}' takes {len(function.inputs)} inputs, got {len(arguments)}"
            )
        values, state = dict(zip(function.inputs, arguments)), writes_of(state)
        (output,) = function.outputs
        self._active[function] += 1
        try:
            for node in function.nodes:
                value = self._apply(node, [self._value(x, values) for x in node.inputs], state)
                (name,), is_call = node.output_names, node.operator == CALL
                if is_call and node is function.nodes[-1] and names_in(output) == [name]:
                    return self._jump(value, state, region)
                values[name] = self._call(value, state) if is_call else value
                if node.operator == "raise" or values[name] is _NO_RESULT:
                    return state | {_NEXT: _RETURNED}
        finally:
            self._active[function] -= 1
        return state | {_NEXT: _RETURNED, _RESULT: self._value(output, values)}

    def _value(self, argument: Argument, values: Mapping[str, Any]) -> Any:
        match argument:
            case Ref(name):
                return values[name]
            case Weight(name):
                return self._walker.weights[name]
            case Graph():
                return Closure(argument)
            case np.ndarray():
                return wrap(argument)
            case tuple() | list():
                return type(argument)(self._value(item, values) for item in argument)
        return argument

    def _apply(self, node: Node, inputs: Sequence[Any], state: State) -> Any:
        """A rule gets copies of the current values. One that it writes to is a write to its handle."""
        if node.operator in _KEEP_HANDLES:
            return self._run(node, inputs)
        lent: list[tuple[Tensor, Tensor, Any]] = []

        def lend(handle: Tensor) -> Tensor:
            copy = self._memory.read(state, handle).copy()
            lent.append((handle, copy, contents(copy)))
            return copy

        result = self._run(node, [_mapped(lend, x) for x in inputs if x is not Token.MONAD])
        for handle, copy, before in lent:
            if contents(copy) is not before:
                self._memory.write(state, handle, copy)
                result = handle if result is copy else _mapped(Tensor.copy, result)
        if node.operator.endswith("View") and lent:
            _mapped(partial(self._memory.may_alias, lent[0][0]), result)
        return result

    def _run(self, node: Node, inputs: Sequence[Any]) -> Any:
        values = {str(at): value for at, value in enumerate(inputs)}
        walker = replace(self._walker, values=ChainMap(values))
        walker.run_node(replace(node, inputs=[*map(Ref, values)], outputs=_RESULT))
        return values[_RESULT]
