"""A node of a graph under construction, with the methods that its prototype gives it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from msir.dialects import ge as dialect
from msir.dialects.ge.formats import check_format
from msir.dialects.ge.node import nearest
from msir.dialects.ge.prototype import REQUIRED, Port, Subgraph
from msir.ge._attributes import plain, shown, stored, stored_extra
from msir.ge._desc import TensorDesc, copied
from msir.ge._errors import UnknownName, caller
from msir.lowering.importers.ge.errors import GraphError
from msir.lowering.importers.ge.records import Slot
from msir.lowering.importers.ge.undeclared import PADDING_ATTRS, is_convolution

PARENT_INDEX = "_parent_node_index"

SubgraphBuilder = Callable[[], object]
"""A user's function, which is checked to return a Graph when it is called."""

_serials = itertools.count()


class Source(NamedTuple):
    node: Operator
    output: Slot


class Operator:
    """The base of the classes in `ge.op`. Calls that change a node give it back, so they chain."""

    _prototype: ClassVar[type[dialect.Operator]]

    def __init__(self, name: str | None = None) -> None:
        if not hasattr(type(self), "_prototype"):
            raise GraphError("make a node with one of the classes in ge.op, such as ge.op.Add")
        if not isinstance(name, str | None):
            raise GraphError(f"{self.get_op_type()} takes the name of the node, got {name!r}")
        self._serial = next(_serials)
        self._is_named = bool(name)
        self._name = name or f"{self.get_op_type()}_{self._serial}"
        self._position = caller()
        self._attrs: dict[str, Any] = {}
        self._extras: dict[str, Any] = {}
        """The attributes outside the prototype."""
        self._parent_index: int | None = None
        self._sources: dict[Slot, Source] = {}
        self._after: list[Operator] = []
        self._followers: list[Operator] = []
        """The nodes that have ever had a data or control edge from this one. Rewiring leaves stale
        entries.
        """
        self._counts: dict[str, dict[str, int]] = {"input": {}, "output": {}, "subgraph": {}}
        self._descs: dict[str, dict[Slot, TensorDesc]] = {"input": {}, "output": {}}
        self._builders: dict[Slot, SubgraphBuilder] = {}
        self._input_order = self._slots("input")
        self._is_by_index: bool | None = None
        """Whether dynamic inputs were created by the `byindex` call, or None before any is created.
        """

    def get_name(self) -> str:
        return self._name

    def get_op_type(self) -> str:
        return self._prototype.__name__

    def get_inputs_size(self) -> int:
        return len(self._slots("input"))

    def get_outputs_size(self) -> int:
        return len(self._slots("output"))

    def add_control_input(self, source: Operator) -> Self:
        """Run `source` before this node."""
        self._after.append(self._checked(source))
        source._followers.append(self)
        return self

    def set_attr(self, name: str, value: Any) -> Self:
        """`set_attr_NAME(value)`. Outside the prototype, a name must begin with an underscore, as
        GE's private ones do, or be one that the node has from a file, or a convolution's padding.
        """
        if name == PARENT_INDEX and self._prototype is dialect.Data:
            self._parent_index = self._number(value, PARENT_INDEX)
            return self
        attrs = {attr.name: attr for attr in self._prototype.attrs}
        is_padding = name in PADDING_ATTRS and is_convolution(self._prototype)
        if name not in attrs and not (name.startswith("_") or name in self._extras or is_padding):
            raise self._error(f"has no attribute '{name}'{nearest(name, attrs)}")
        try:
            if name not in attrs:
                self._extras[name] = stored_extra(value)
                return self
            value = stored(attrs[name].kind, value)
            attrs[name].kind.normalise(plain(value))
        except (TypeError, GraphError) as error:
            raise self._error(f"has a wrong attribute '{name}': {error}") from None
        self._attrs[name] = value
        return self

    def get_attr(self, name: str) -> Any:
        if name == PARENT_INDEX and self._parent_index is not None:
            return self._parent_index
        if name in self._extras:
            return shown(self._extras[name])
        defaults = {attr.name: attr.default for attr in self._prototype.attrs}
        if name not in defaults:
            raise self._error(f"has no attribute '{name}'{nearest(name, defaults)}")
        if (value := self._attrs.get(name, defaults[name])) is REQUIRED:
            raise self._error(f"has no value for its attribute '{name}' yet")
        return shown(value)

    def set_input(
        self, which: str | int, source: Operator, output: str | int | None = None
    ) -> Self:
        """Wire the input of this name or position."""
        return self._connect(self._slot("input", which), source, output)

    def get_input_desc(self, which: str | int) -> TensorDesc:
        """As in GE, the name of an output gives a desc in which nothing is set."""
        if str(which) in map(str, {*self._slots("output")} - {*self._input_order}):
            return self._desc_of("input", None)
        return self._desc_of("input", self._slot("input", which))

    def get_output_desc(self, which: str | int) -> TensorDesc:
        return self._desc_of("output", self._slot("output", which))

    get_input_desc_by_name, get_output_desc_by_name = get_input_desc, get_output_desc

    def update_input_desc(self, which: str | int, desc: TensorDesc) -> Self:
        return self._update_slot_desc("input", self._slot("input", which), desc)

    def update_output_desc(self, which: str | int, desc: TensorDesc) -> Self:
        return self._update_slot_desc("output", self._slot("output", which), desc)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        methods = _methods(self._prototype)
        if name not in methods:
            raise UnknownName(
                f"{self.get_op_type()} has no {name}{_advice(name, methods)} (node '{self._name}')"
            )
        return partial(methods[name].function, self, methods[name].subject)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_methods(self._prototype)]

    def __repr__(self) -> str:
        return f"ge.op.{self.get_op_type()}({self._name!r})"

    def _error(self, message: str) -> GraphError:
        return GraphError(f"{self.get_op_type()} {message} (node '{self._name}')")

    def _checked(self, source: object) -> Operator:
        if not isinstance(source, Operator):
            raise self._error(
                f"needs a node as its source, got {type(source).__name__}; a value needs a Const"
            )
        return source

    def _number(self, value: object, what: str) -> int:
        if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 0:
            raise self._error(f"needs an integer of 0 or more for {what}, got {value!r}")
        return int(value)

    def _slots(self, side: str) -> list[Slot]:
        """The slots of one side, in the order of the prototype."""
        ports: Sequence[Port | Subgraph] = getattr(self._prototype, f"{side}s")
        counts = self._counts[side]
        return [
            Slot(port.name, number)
            for port in ports
            for number in (range(counts.get(port.name, 0)) if port.kind == "dynamic" else [None])
        ]

    def _slot(self, side: str, which: str | int) -> Slot:
        slots = self._input_order if side == "input" else self._slots(side)
        names = {str(slot): slot for slot in slots}
        if isinstance(which, str) and which in names:
            return names[which]
        if isinstance(which, int | np.integer) and 0 <= which < len(slots):
            return slots[which]
        raise self._error(f"has no {side} {which!r}; it has {', '.join(names) or 'none'}")

    def _dynamic_slot(self, side: str, port: str, number: int) -> Slot:
        if port not in self._counts[side]:
            raise self._error(f"needs create_dynamic_{side}_{port}(count) before '{port}' is used")
        if self._number(number, f"a slot of '{port}'") >= (count := self._counts[side][port]):
            raise self._error(f"has {count} slots for '{port}', counted from 0, got slot {number}")
        return Slot(port, int(number))

    def _output(self, which: str | int | None) -> Source:
        slots = self._slots("output")
        names = [str(slot) for slot in slots]
        if which is None and len(slots) == 1:
            return Source(self, slots[0])
        if which in names:
            return Source(self, slots[names.index(str(which))])
        if isinstance(which, int | np.integer) and 0 <= which < len(slots):
            return Source(self, slots[which])
        dynamic = [port.name for port in self._prototype.outputs if port.kind == "dynamic"]
        uncreated = [name for name in dynamic if name not in self._counts["output"]]
        advice = "".join(f"; call create_dynamic_output_{name}(count) first" for name in uncreated)
        listed = ", ".join(names) or "none"
        if which is None:
            raise self._error(
                f"has {len(slots)} outputs ({listed}), so the one to use must be named{advice}"
            )
        raise self._error(
            f"has no output {which!r}; it has {listed}{advice or nearest(str(which), names, cutoff=0.5)}"
        )

    def _connect(self, slot: Slot, source: Operator, output: str | int | None = None) -> Self:
        self._sources[slot] = self._checked(source)._output(output)
        source._followers.append(self)
        return self

    def _set_input(self, port: str, source: Operator, output: str | int | None = None) -> Self:
        return self._connect(Slot(port), source, output)

    def _set_dynamic_input(
        self, port: str, index: int, source: Operator, output: str | int | None = None
    ) -> Self:
        return self._connect(self._dynamic_slot("input", port, index), source, output)

    def _create(self, side: str, port: str, count: int) -> Self:
        if port in self._counts[side]:
            raise self._error(f"has created its dynamic {side} '{port}' already")
        self._counts[side][port] = self._number(count, f"the count of '{port}'")
        return self

    def _create_inputs(self, port: str, count: int, at: int | None, *, by_index: bool) -> Self:
        if self._is_by_index not in (None, by_index):
            raise self._error(
                f"must not use create_dynamic_input_{port} and create_dynamic_input_byindex_{port} together"
            )
        if at is not None and at > len(self._input_order):
            raise self._error(
                f"has {len(self._input_order)} inputs so far, so '{port}' cannot start at index {at}"
            )
        self._create("input", port, count)
        self._is_by_index = by_index
        slots = [Slot(port, number) for number in range(count)]
        if slots:
            at = self._slots("input").index(slots[0]) if at is None else at
            self._input_order[at:at] = slots
        return self

    def _create_dynamic_input(self, port: str, count: int, append: bool = True) -> Self:
        at = len(self._input_order) if append else None
        return self._create_inputs(port, count, at, by_index=False)

    def _create_dynamic_input_byindex(self, port: str, count: int, index: int) -> Self:
        return self._create_inputs(port, count, self._number(index, "the index"), by_index=True)

    def _check_format(self, slot: Slot, desc: TensorDesc) -> None:
        try:
            check_format(str(slot), desc._layout or "ND")
            desc._check_origin()
        except ValueError as error:
            raise self._error(str(error)) from None

    def _update_slot_desc(self, side: str, slot: Slot, desc: TensorDesc) -> Self:
        self._check_format(slot, desc := copied(desc))
        self._descs[side][slot] = desc
        return self

    def _update_desc(self, port: str, desc: TensorDesc, *, side: str) -> Self:
        return self._update_slot_desc(side, Slot(port), desc)

    def _update_dynamic_desc(self, port: str, index: int, desc: TensorDesc, *, side: str) -> Self:
        return self._update_slot_desc(side, self._dynamic_slot(side, port, index), desc)

    def _desc_of(self, side: str, slot: Slot | None) -> TensorDesc:
        """A desc that was never set claims no dtype, so that it can be given a format alone."""
        if slot in self._descs[side]:
            return copied(self._descs[side][slot])
        desc = TensorDesc()
        desc._states_dtype = self._prototype in (dialect.Data, dialect.Variable)
        return desc

    def _get_desc(self, port: str, *, side: str) -> TensorDesc:
        return self._desc_of(side, Slot(port))

    def _get_dynamic_desc(self, port: str, index: int, *, side: str) -> TensorDesc:
        return self._desc_of(side, self._dynamic_slot(side, port, index))

    def _create_dynamic_output(self, port: str, count: int) -> Self:
        return self._create("output", port, count)

    def _create_dynamic_subgraph(self, name: str, count: int) -> Self:
        return self._create("subgraph", name, count)

    def _set_slot_builder(self, slot: Slot, builder: SubgraphBuilder) -> Self:
        if not callable(builder):
            raise self._error(
                f"needs a function that returns a Graph for '{slot}', got {type(builder).__name__}"
            )
        self._builders[slot] = builder
        return self

    def _set_builder(self, name: str, builder: SubgraphBuilder) -> Self:
        return self._set_slot_builder(Slot(name), builder)

    def _set_dynamic_builder(self, name: str, index: int, builder: SubgraphBuilder) -> Self:
        return self._set_slot_builder(self._dynamic_slot("subgraph", name, index), builder)


class _Method(NamedTuple):
    function: Callable[..., Any]
    subject: str


_Patterns = Mapping[str, Mapping[str, Callable[..., Any]]]
"""For each side, the methods that a port gives, with `{}` for its name."""

_OF_SINGLE_PORTS: _Patterns = {
    "input": {
        "update_input_desc_{}": partial(Operator._update_desc, side="input"),
        "get_input_desc_{}": partial(Operator._get_desc, side="input"),
        "set_input_{}": Operator._set_input,
        "set_input_{}_by_name": Operator._set_input,
    },
    "output": {
        "update_output_desc_{}": partial(Operator._update_desc, side="output"),
        "get_output_desc_{}": partial(Operator._get_desc, side="output"),
    },
    "subgraph": {"set_subgraph_builder_{}": Operator._set_builder},
}
_OF_DYNAMIC_PORTS: _Patterns = {
    "input": {
        "update_dynamic_input_desc_{}": partial(Operator._update_dynamic_desc, side="input"),
        "get_dynamic_input_desc_{}": partial(Operator._get_dynamic_desc, side="input"),
        "create_dynamic_input_{}": Operator._create_dynamic_input,
        "create_dynamic_input_byindex_{}": Operator._create_dynamic_input_byindex,
        "set_dynamic_input_{}": Operator._set_dynamic_input,
    },
    "output": {
        "update_dynamic_output_desc_{}": partial(Operator._update_dynamic_desc, side="output"),
        "get_dynamic_output_desc_{}": partial(Operator._get_dynamic_desc, side="output"),
        "create_dynamic_output_{}": Operator._create_dynamic_output,
    },
    "subgraph": {
        "create_dynamic_subgraph_{}": Operator._create_dynamic_subgraph,
        "set_dynamic_subgraph_builder_{}": Operator._set_dynamic_builder,
    },
}


@cache
def _methods(prototype: type[dialect.Operator]) -> Mapping[str, _Method]:
    methods = {}
    for side in ("input", "output", "subgraph"):
        for port in getattr(prototype, f"{side}s"):
            patterns = _OF_DYNAMIC_PORTS if port.kind == "dynamic" else _OF_SINGLE_PORTS
            for pattern, function in patterns[side].items():
                methods[pattern.format(port.name)] = _Method(function, port.name)
    for attr in prototype.attrs:
        methods[f"set_attr_{attr.name}"] = _Method(Operator.set_attr, attr.name)
        methods[f"get_attr_{attr.name}"] = _Method(Operator.get_attr, attr.name)
    return methods


def _advice(name: str, methods: Mapping[str, _Method]) -> str:
    """Suggest the same call on another port first, since the long prefixes make all names similar."""
    same_call = {
        method.subject: known
        for known, method in methods.items()
        if known.endswith(method.subject) and name.startswith(known.removesuffix(method.subject))
    }
    if same_call:
        return nearest(name, same_call.values(), cutoff=0) + f" It has {', '.join(same_call)}"
    # `set_input` would be nearest to every `set_input_X`, for which a port's own call is meant.
    public = (known for known in vars(Operator) if not known.startswith("_"))
    common = [known for known in public if not name.startswith(f"{known}_")]
    return nearest(name, [*methods, *common], cutoff=0.5)
