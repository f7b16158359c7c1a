"""A GE graph under construction, with the values that it captures and the extents that it computes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.diagnostics import Position
from msir.dialects.dtypes import UNKNOWN_EXTENT, Array, Spec, spec_of_array
from msir.dialects.ge.checks import output_ports
from msir.dialects.ge.unknowns import is_fixed, without_symbols
from msir.dialects.symbolic import polynomial_of
from msir.dialects.symbolic.polynomials import Atom, Polynomial, of_atom
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.ge.descs import RANK_FROM_EXTENTS
from msir.lowering.importers.ge.records import Desc, GraphDef, NodeDef, OutputRef, Slot

EXTENT = Spec((), t.I64)

_ATOMS = {"floordiv": ge.FloorDiv, "min": ge.Minimum, "max": ge.Maximum}


class Value(NamedTuple):
    scope: Scope
    output: OutputRef
    spec: Spec


class Names:
    """The names of a model's nodes, which differ across its graphs too."""

    def __init__(self, reserved: Collection[str] = ()) -> None:
        """Each of `reserved` is kept for the node that is given that name."""
        self._counts, self._reserved = Counter(dict.fromkeys(reserved, 0)), set(reserved)

    def fresh(self, stem: str, is_given: bool = False) -> str:
        if is_given and stem in self._reserved:
            self._reserved.remove(stem)
            return stem
        name = stem
        while name in self._counts:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._counts[name] = 0
        return name


@dataclass(eq=False)
class Scope:
    names: Names
    position: Position
    """The source line of the nodes that are added now."""
    outer: Scope | None = None
    parent_inputs: list[Value] = field(default_factory=list)
    """The parent's `input`, which all its subgraphs share. A captured value is appended."""
    nodes: list[NodeDef] = field(default_factory=list)
    extents: dict[Polynomial, Value] = field(default_factory=dict)
    _arguments: dict[int, Value] = field(default_factory=dict)
    _captured: dict[OutputRef, Value] = field(default_factory=dict)
    _carried: int = 0

    def inner(self, parent_inputs: list[Value], carried: int = 0) -> Scope:
        """A subgraph, in which the first `carried` inputs change from iteration to iteration."""
        return Scope(self.names, self.position, self, parent_inputs, _carried=carried)

    def add(
        self,
        operator: type[ge.Operator],
        inputs: Mapping[str, Value | Sequence[Value] | None],
        results: Sequence[Spec],
        attrs: Mapping[str, Any] = {},
        *,
        name: str = "",
        formats: Mapping[str, str] = {},
        subgraphs: Sequence[GraphDef] = (),
        after: Sequence[Value] = (),
    ) -> list[Value]:
        wired: dict[Slot, Value | None] = {}
        for port in operator.inputs:
            if isinstance(given := inputs.get(port.name), Value | None):
                wired |= {Slot(port.name): given} if port.kind != "dynamic" else {}
            else:
                wired |= {Slot(port.name, at): value for at, value in enumerate(given)}
        wired = {slot: value and self.local(value) for slot, value in wired.items()}
        outputs = dict(zip(_output_slots(operator, len(results)), results))

        def desc(slot: Slot, spec: Spec) -> Desc:
            layout = formats.get(slot.port)
            return Desc(spec, None if layout == "ND" else layout)

        typed = without_symbols if operator in RANK_FROM_EXTENTS else _loose
        input_descs = {slot: desc(slot, typed(x.spec)) for slot, x in wired.items() if x}
        output_descs = {slot: desc(slot, _loose(spec)) for slot, spec in outputs.items()}
        if operator is ge.Data:
            output_descs = {Slot("y"): Desc(without_symbols(results[0]), None)}
            input_descs = {Slot("x"): output_descs[Slot("y")]}
        node = NodeDef(
            operator=operator,
            name=self.names.fresh(name or operator.__name__, bool(name)),
            is_named=bool(name),
            position=self.position,
            attrs={name: value for name, value in attrs.items() if value is not None},
            parent_index=None,
            outputs=[*outputs],
            input_descs=input_descs,
            output_descs=output_descs,
            inputs={slot: value and value.output for slot, value in wired.items()},
            input_order=[*wired],
            control_inputs=[value.output.node for value in after],
            subgraphs={
                Slot(port.name): partial(GraphDef._make, graph)
                for port, graph in zip(operator.subgraphs, subgraphs)
            },
        )
        self.nodes.append(node)
        return [Value(self, OutputRef(node.name, slot), spec) for slot, spec in outputs.items()]

    def constant(self, value: Array, name: str = "") -> Value:
        return self.add(ge.Const, {}, [spec_of_array(value)], {"value": value}, name=name)[0]

    def data(self, index: int, spec: Spec, name: str = "") -> Value:
        if index not in self._arguments:
            (self._arguments[index],) = self.add(ge.Data, {}, [spec], {"index": index}, name=name)
        return self._arguments[index]

    def local(self, value: Value) -> Value:
        """`value` in this graph. That of an enclosing graph enters through a Data."""
        if value.scope is self:
            return value
        if self.outer is None:
            raise unsupported("exporting an extent that is used outside the branch that finds it")
        if value.output not in self._captured:
            outer = self.outer.local(value)
            invariants = [each.output for each in self.parent_inputs[self._carried :]]
            if outer.output not in invariants:
                invariants.append(outer.output)
                self.parent_inputs.append(outer)
            index = self._carried + invariants.index(outer.output)
            self._captured[value.output] = self.data(index, value.spec)
        return self._captured[value.output]

    def finish(self, name: str, results: Sequence[Value]) -> GraphDef:
        outputs = [self.local(value).output for value in results]
        inputs = [value.output.node for _, value in sorted(self._arguments.items())]
        return GraphDef(self.names.fresh(name), self.nodes, inputs, outputs)

    def binary(self, operator: type[ge.Operator], a: Value, b: Value) -> Value:
        """On integer scalars."""
        dtype = t.BOOL if operator.outputs[0].dtypes == {t.BOOL} else t.I64
        return self.add(operator, {"x1": a, "x2": b}, [Spec((), dtype)])[0]

    def extent(self, extent: int | Polynomial) -> Value:
        p = extent if isinstance(extent, Polynomial) else polynomial_of(extent)
        if (found := self._known(p)) is not None:
            return found
        if p.is_constant:
            return self.extents.setdefault(p, self.constant(np.asarray(p.constant, np.int64)))
        terms = []
        for monomial, coefficient in p.terms:
            factors = [*map(self._atom, monomial)]
            factors += [self.extent(coefficient)] if coefficient != 1 or not factors else []
            terms.append(reduce(partial(self.binary, ge.Mul), factors))
        return self.extents.setdefault(p, reduce(partial(self.binary, ge.Add), terms))

    def _known(self, p: Polynomial) -> Value | None:
        if p in self.extents or self.outer is None or p.is_constant:
            return self.extents.get(p)
        return self.outer._known(p)

    def _atom(self, atom: Atom) -> Value:
        if (found := self._known(of_atom(atom))) is not None:
            return found
        if not atom.operands:
            raise unsupported("exporting a Tensor that grows without a bound in a loop or a branch")
        a, b = map(self.extent, atom.operands)
        return self.extents.setdefault(of_atom(atom), self.binary(_ATOMS[atom.name], a, b))


def _loose(spec: Spec) -> Spec:
    """An extent that is known here may be unknown to a reader, who would check it in each run."""
    return spec if is_fixed(spec) else spec.reshaped([UNKNOWN_EXTENT] * spec.ndim)


def _output_slots(operator: type[ge.Operator], count: int) -> list[Slot]:
    ports = [port for port in output_ports(operator, count) if port is not None]
    if len(ports) != count:
        raise unsupported(f"exporting {operator.__name__}, which has several dynamic outputs")
    return [
        Slot(port.name, at - ports.index(port) if port.kind == "dynamic" else None)
        for at, port in enumerate(ports)
    ]
