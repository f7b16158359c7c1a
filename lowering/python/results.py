"""The results of a graph: Tensors are returned, and the host rebuilds the objects around them."""

import copy
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from msir.dialects.diagnostics import refusal
from msir.lowering.python import derived
from msir.lowering.python.abstract import is_record
from msir.lowering.python.iterators import check_length
from msir.lowering.python.journal import refill
from msir.lowering.python.objects import (
    container_base,
    fields_of,
    is_plain_tensor,
    slots_of,
    store,
    stored,
    tensor_attributes,
)
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import (
    ATOMS,
    Choice,
    Closure,
    DictView,
    ReplayableIterator,
    Span,
    Template,
    as_number,
    python_type,
)
from msir.runtime import support
from msir.runtime.number import Number
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.core import not_constant


@dataclass(slots=True)
class Outcome:
    """The results and the argument objects of one run of a graph."""

    results: Sequence[Tensor]
    objects: Sequence[Any]
    """The caller's mutable arguments, as in `SymbolicArguments.objects`, then the carried Tensors."""
    made: dict[int, Any] = field(default_factory=dict)


Builder = Callable[[Outcome], Any]


class Results:
    def __init__(self, state: EvaluatorState) -> None:
        self._machine = state
        self.values: list[SSAValue] = []
        self._returned_inputs: dict[int, int] = {}
        self._builders: dict[int, tuple[Any, Builder]] = {}

    def export(self, tensor: Tensor) -> int:
        self.values.append(self._machine.operand(self._machine.read(tensor)))
        return len(self.values) - 1

    def export_update(self, tensor: Tensor) -> int:
        """An argument that the function writes and returns is one result, and so is not copied."""
        position = self._returned_inputs.get(id(tensor))
        return self.export(tensor) if position is None else position

    def builder(self, value: Any) -> Builder:
        """Return a function that rebuilds `value` for the caller from the outcome of a run."""
        if id(value) not in self._builders:
            self._builders[id(value)] = value, _cyclic
            self._builders[id(value)] = value, self._builder(self._machine.require_valid(value))
        if self._builders[id(value)][1] is _cyclic:
            raise refusal(
                TypeError(f"a {type(value).__name__} that holds itself cannot leave a graph")
            )
        return self._builders[id(value)][1]

    def _builder(self, value: Any) -> Builder:
        state = self._machine
        is_strict, kind = state.mode.strict, type(value)
        if isinstance(value, Tensor):
            return self._tensor(value)
        if id(value) in state.captured.carried_lists:
            raise not_constant("keeping a list that the function replaces")
        if isinstance(value := as_number(value), Number):
            position, convert = self.export(value._tensor), python_type(value)
            return lambda outcome: convert(outcome.results[position].item())
        if isinstance(value, Template):
            text, positions = value.text, [self.export(tensor) for tensor in value.tensors]
            return lambda outcome: support.render(
                text, [outcome.results[at]._array() for at in positions]
            )
        if isinstance(value, Choice):
            position, options = self.export(value.selector), list(map(self.builder, value.options))
            return lambda outcome: options[int(outcome.results[position])](outcome)
        if isinstance(value, Span):
            bounds = self.builder((value.start, value.stop, value.step))
            return lambda outcome: tuple(range(*bounds(outcome)))
        if isinstance(value, slice):
            parts = self.builder((value.start, value.stop, value.step))
            return lambda outcome: slice(*parts(outcome))
        if isinstance(value, ReplayableIterator):
            if value.exported is None:
                error = TypeError("an iterator cannot be stored outside the compiled function")
                raise refusal(error, "store a list of its items")
            return self.builder(value.exported)
        if isinstance(value, range):
            check_length(value)
        if isinstance(value, range | DictView) or (is_strict and kind in (list, dict)):
            return self.builder(tuple(value.values() if kind is dict else value))
        if state.captured.original(value) is not value and not is_strict:
            return self.existing(value)
        if isinstance(value, tuple):
            builders = list(map(self.builder, value))
            return lambda outcome: tuple.__new__(kind, [make(outcome) for make in builders])
        if id(value) in state.inputs or state.is_captured(value) or isinstance(value, ATOMS):
            return self.existing(value)
        if isinstance(value, Closure):
            raise refusal(
                TypeError(
                    f"the function '{value.__name__}' is defined in a graph, and cannot leave it"
                )
            )
        if isinstance(value, list | dict | set | deque | np.ndarray) or is_record(value):
            return self._fresh(value)
        plain = self._without_extents(value)
        return lambda _: plain

    def _without_extents(self, value: Any) -> Any:
        """For an object that leaves the graph as it is, and is not rebuilt by each call."""
        value = derived.specialised(value)
        if left := [*derived.held_by(value)]:
            self._machine.may_need_constants(*left)
            raise not_constant(f"an extent in a {type(value).__name__}")
        return value

    def _tensor(self, tensor: Tensor) -> Builder:
        position = self.export(tensor)
        if self._machine.is_captured(tensor):
            return self.existing(tensor)
        if id(tensor) in self._machine.inputs:
            self._returned_inputs[id(tensor)] = position
            return self.existing(tensor)
        if is_plain_tensor(tensor) or isinstance(tensor, Parameter):
            return lambda outcome: outcome.results[position]
        kind, attributes = type(tensor), self.contents(tensor_attributes(tensor))

        def make(outcome: Outcome) -> Tensor:
            result = outcome.results[position]
            result.__class__ = kind
            vars(result).update(attributes(outcome))
            return result

        return make

    def existing(self, value: Any) -> Builder:
        position = self._machine.inputs.get(id(value))
        if position is None:
            original = self._machine.captured.original(value)
            return lambda _: original
        return lambda outcome: outcome.objects[position]

    def contents(self, container: Any) -> Builder:
        if isinstance(container, np.ndarray):
            elements = self._without_extents(container).copy()
            return lambda _: elements
        if isinstance(container, dict):
            entries = [
                (derived.specialised(key), self.builder(item)) for key, item in container.items()
            ]
            return lambda outcome: {key: make(outcome) for key, make in entries}
        builders = list(map(self.builder, container))
        return lambda outcome: [make(outcome) for make in builders]

    def _fresh(self, value: Any) -> Builder:
        """Rebuild an object from its items, its attributes or, for a container's subclass, both."""
        fields = fields_of(value)
        items = None if is_record(value) else self.contents(value)
        attributes = None if fields is None else self.contents(fields)
        blank, key = self._without_extents(_blank(value)), id(value)

        def make(outcome: Outcome) -> Any:
            if key not in outcome.made:
                made = outcome.made[key] = _blank(blank)
                if items:
                    refill(made, items(outcome))
                if attributes:
                    refill(vars(made), attributes(outcome))
            return outcome.made[key]

        return make


def _blank(value: Any) -> Any:
    """Return an empty object like `value`, without running the constructor of a user's class."""
    if isinstance(value, np.ndarray):
        return copy.copy(value)
    kind: Any = type(value)
    if is_record(value):
        return kind.__new__(kind)
    blank = container_base(value).__new__(kind)
    if isinstance(value, defaultdict):
        blank.default_factory = value.default_factory
    elif isinstance(value, deque):
        deque.__init__(blank, (), value.maxlen)
    for name in slots_of(kind):
        store(blank, name, stored(value, name))
    return blank


def _cyclic(outcome: Outcome) -> None:
    raise AssertionError("a builder was called before it was complete")
