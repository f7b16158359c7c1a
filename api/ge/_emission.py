"""From the steps of a graph to `ge` IR, inferring and checking types on the way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, NameLoc, StringAttr
from xdsl.ir import Region, SSAValue

from msir.dialects import ge as dialect
from msir.dialects import signature
from msir.dialects.diagnostics import location_at
from msir.dialects.dtypes import UNKNOWN_EXTENT, Array, Spec, spec_of, spec_of_array, tensor_type
from msir.dialects.ge.extents import Undecided, compatible, is_known
from msir.ge import _control, _layouts
from msir.ge._errors import blaming
from msir.ge._operator import Slot
from msir.ge._plan import Edge, Plan, Step
from msir.ge._staging import Stage
from msir.ge._tensor import UNKNOWN_RANK, TensorDesc
from msir.lowering.ge_passes.insert_casts import with_casts
from msir.runtime.graph import new_block

_X, _Y = Slot("x"), Slot("y")


@dataclass
class Variable:
    """A weight of the module."""

    step: Step
    spec: Spec
    is_read: bool = False
    """Whether the value that it has before the run matters."""
    is_written: bool = False

    @property
    def name(self) -> str:
        return str(self.step.attrs["shared_name"] or self.step.name)


class Emitted(NamedTuple):
    module: ModuleOp
    variables: Sequence[Variable]
    """They follow the inputs as arguments, and those that are written follow the results."""


def declared_inputs(plan: Plan) -> list[Spec]:
    return [step.output_descs[_Y]._spec for step in plan.inputs]


def emit(plan: Plan, specs: Sequence[Spec] | None = None, *, insert_casts: bool = False) -> Emitted:
    """`specs` are the inputs of one run; without them, unknown extents stay unknown."""
    specs = declared_inputs(plan) if specs is None else specs
    for step, spec in zip(plan.inputs, specs):
        if spec.shape == UNKNOWN_RANK:
            with blaming(step.name, step.position):
                raise Undecided(
                    "Data has an unknown rank, which IR cannot show; a Session can run it"
                )
    stage = Stage(new_block(specs), insert_casts, is_final=all(map(is_known, specs)))
    scope = _Scope(stage, dict(zip(plan.inputs, stage.block.args)))
    results = scope.run(plan)
    variables = list(scope.variables.values())
    written = [variable for variable in variables if variable.is_written]
    results += [scope.values[Edge(variable.step, _Y)] for variable in written]
    location = location_at(plan.steps[0].position)
    stage.insert(func.ReturnOp(*results), location)
    main = func.FuncOp(
        "main",
        (stage.block.arg_types, [result.type for result in results]),
        Region(stage.block),
        arg_attrs=signature.marks([*map(signature.Slot, specs), *map(_weight, variables)]),
        res_attrs=signature.marks(
            [
                *(signature.Slot(spec_of(r.type)) for r in results[: len(plan.outputs)]),
                *map(_weight, written),
            ]
        ),
    )
    main.location = location
    return Emitted(ModuleOp([main]), variables)


def _weight(variable: Variable) -> signature.Slot:
    return signature.Slot(variable.spec, variable.name)


@dataclass
class _Scope:
    """The main graph, or one use of a subgraph."""

    stage: Stage
    arguments: Mapping[Step, SSAValue]
    is_main: bool = True
    formats: dict[Edge, str] = field(default_factory=dict)
    values: dict[Edge, SSAValue] = field(default_factory=dict)
    """The present contents of each output."""
    homes: dict[Edge, Edge] = field(default_factory=dict)
    """For an output that is another's memory under a new name, that other."""
    variables: dict[str, Variable] = field(default_factory=dict)

    def run(self, plan: Plan) -> list[SSAValue]:
        for step in plan.steps:
            location = NameLoc(StringAttr(step.name), location_at(step.position))
            with blaming(step.name, step.position), self.stage.at(location):
                self._step(step)
        # An update's own output is the value just after it, even if another update follows.
        return [self._read(edge) for edge in plan.outputs]

    def _home(self, edge: Edge) -> Edge:
        return self.homes.get(edge, edge)

    def _read(self, edge: Edge, matters: bool = True) -> SSAValue:
        if edge.step.kind != "Variable":
            return self.values[edge]
        variable = self._variable_at(edge)
        variable.is_read |= matters and not variable.is_written
        return self.values[self._home(edge)]

    def _variable_at(self, edge: Edge) -> Variable:
        step = self._home(edge).step
        return self.variables[step.attrs["shared_name"] or step.name]

    def _step(self, step: Step) -> None:
        operands = {slot: self._operand(step, slot, edge) for slot, edge in step.inputs.items()}
        formats = _layouts.input_formats(step, self.formats)
        if step.operator is dialect.Data:
            results = [self._data(step)]
        elif step.kind == "Variable":
            results = [self._variable(step)]
        elif step.operator.subgraphs:
            self._check_inputs(step, operands)
            results = list(
                _control.emit(
                    step,
                    list(operands.values()),
                    self.stage,
                    lambda slot, inputs: self._subgraph(step, slot, inputs),
                )
            )
        else:
            results = self._operator(step, operands, formats)
        if len(results) != len(step.outputs):
            ports = [port.name for port in step.operator.outputs if port.kind == "dynamic"]
            advice = "".join(
                f"; call create_dynamic_output_{port} with the right count" for port in ports[:1]
            )
            raise step.error(
                f"gives {len(results)} results, but has {len(step.outputs)} outputs{advice}"
            )
        images = {slot: f for slot, f in formats.items() if spec_of(operands[slot].type).ndim == 4}
        for slot, value in zip(step.outputs, results):
            edge = Edge(step, slot)
            _check_desc(step, slot, step.output_descs.get(slot), value)
            self.values[edge] = value
            if format := _layouts.output_format(step, slot, spec_of(value.type).ndim, images):
                self.formats[edge] = format
            if slot.port in step.operator.in_place and slot in step.inputs:
                self._update(step, slot, value)

    def _operand(self, step: Step, slot: Slot, edge: Edge) -> SSAValue:
        if slot.port not in step.operator.in_place:
            return self._read(edge)
        home = self._home(edge)
        if home.step.operator is dialect.Const:
            raise step.error(
                f"updates '{slot}' in place, so the Const '{home.step.name}' must not feed it; use a Variable"
            )
        return self._read(home, matters=step.kind != "Assign")

    def _update(self, step: Step, slot: Slot, value: SSAValue) -> None:
        home = self.homes[Edge(step, slot)] = self._home(step.inputs[slot])
        if home.step.operator is dialect.Data and not self.is_main:
            raise step.error(
                f"cannot update '{slot}' in place, which comes from outside its subgraph; make the new value an output"
            )
        if not compatible(spec_of(value.type), spec_of(self.values[home].type)):
            raise step.error(
                f"cannot change '{home.step.name}' from {self.values[home].type} to {value.type}"
            )
        self.values[home] = value
        if home.step.kind == "Variable":
            self._variable_at(home).is_written = True

    def _data(self, step: Step) -> SSAValue:
        argument = self.arguments[step]
        if not self.is_main:
            _check_desc(step, _X, step.input_descs.get(_X), argument)
            return argument
        formats = _layouts.port_formats(step, {})
        (value,) = self.stage.add(dialect.Data, {"x": [argument]}, step.attrs, formats)
        return _named(value, step)

    def _variable(self, step: Step) -> SSAValue:
        if not self.is_main:
            raise step.error("must be in the main graph, and enter a subgraph as an input")
        desc = step.output_descs.get(_Y)
        if desc is None or min(desc._spec.shape, default=0) < 0:
            raise step.error("needs a known shape; call update_output_desc_y or set_attr_value")
        initial: Array | None = step.attrs["value"]
        spec = desc._spec if initial is None else spec_of_array(initial)
        variable = Variable(step, spec)
        if (first := self.variables.setdefault(variable.name, variable)) is not variable:
            home = self.homes[Edge(step, _Y)] = Edge(first.step, _Y)
            return self.values[home]
        return _named(
            self.stage.block.insert_arg(tensor_type(spec), len(self.stage.block.args)), step
        )

    def _check_inputs(self, step: Step, operands: Mapping[Slot, SSAValue]) -> None:
        for slot, value in operands.items():
            _check_desc(step, slot, step.input_descs.get(slot), value)

    def _operator(
        self, step: Step, operands: dict[Slot, SSAValue], formats: Mapping[Slot, str]
    ) -> list[SSAValue]:
        if self.stage.inserts_casts:
            wired = [
                (slot.port, self._as_described(step, slot, value))
                for slot, value in operands.items()
            ]
            operands = dict(zip(operands, with_casts(self.stage, step.operator, wired)))
        self._check_inputs(step, operands)
        ports: dict[str, list[SSAValue]] = {}
        for slot, value in operands.items():
            ports.setdefault(slot.port, []).append(value)
        declared = (
            None
            if step.operator.has_meaning()
            else [_assumed(step, slot, operands) for slot in step.outputs]
        )
        results = self.stage.add(
            step.operator, ports, step.attrs, _layouts.port_formats(step, formats), declared
        )
        if (
            step.operator is dialect.Const
            and (dtype := spec_of(results[0].type).dtype) not in dialect.Const.outputs[0].dtypes
        ):
            raise step.error(f"does not give {dtype.ge_name} for 'y'")
        return [_named(result, step) for result in results]

    def _as_described(self, step: Step, slot: Slot, value: SSAValue) -> SSAValue:
        desc = step.input_descs.get(slot)
        if (
            desc is None
            or desc._dtype is spec_of(value.type).dtype
            or slot.port in step.operator.in_place
        ):
            return value
        return self.stage.add(dialect.Cast, {"x": [value]}, {"dst_type": desc._dtype.code})[0]

    def _subgraph(self, parent: Step, slot: Slot, inputs: Sequence[SSAValue]) -> list[SSAValue]:
        plan, edges = parent.subgraphs[slot], list(parent.inputs.items())
        skipped = len(edges) - len(inputs)
        arguments: dict[Step, SSAValue] = {}
        scope = _Scope(self.stage, arguments, is_main=False)
        inherited = _layouts.input_formats(parent, self.formats)
        for data in plan.inputs:
            at = data.attrs["index"] if data.parent_index is None else data.parent_index - skipped
            if not 0 <= at < len(inputs):
                which = (
                    f"index {at}"
                    if data.parent_index is None
                    else f"_parent_node_index {data.parent_index}"
                )
                with blaming(data.name, data.position):
                    raise data.error(
                        f"has {which}, which is none of the {len(inputs)} slots of 'input' of '{parent.name}'"
                    )
            if data.parent_index is None and any(
                other.parent_index is None and other.attrs["index"] == at for other in arguments
            ):
                with blaming(data.name, data.position):
                    raise data.error(
                        f"has index {at}, as another Data of '{plan.name}' has; call set_attr_index"
                    )
            arguments[data] = inputs[at]
            if format := inherited.get(edges[skipped + at][0]):
                scope.formats[Edge(data, _Y)] = format
        return scope.run(plan)


def _named(value: SSAValue, step: Step) -> SSAValue:
    if step.is_named and SSAValue.is_valid_name(step.name):
        value.name_hint = step.name
    return value


def _check_desc(step: Step, slot: Slot, desc: TensorDesc | None, value: SSAValue) -> None:
    """An empty Shape in a desc asks for inference."""
    if desc is None:
        return
    found, described = spec_of(value.type), desc._spec
    if described.dtype is not found.dtype:
        is_input = step.input_descs.get(slot) is desc and step.operator is not dialect.Data
        advice = f"; insert a Cast with dst_type = {described.dtype.code}" if is_input else ""
        raise step.error(
            f"has {found.dtype.ge_name} on '{slot}', but its desc says {described.dtype.ge_name}{advice}"
        )
    if described.shape not in ((), UNKNOWN_RANK) and not compatible(found, described):
        raise step.error(
            f"has shape {list(found.shape)} on '{slot}', but its desc says {list(described.shape)}"
        )


def _assumed(step: Step, slot: Slot, operands: Mapping[Slot, SSAValue]) -> Spec:
    """The type of an output that nothing infers: its desc, or else one like the first input's."""
    if slot in operands:
        return spec_of(operands[slot].type)
    desc = step.output_descs.get(slot)
    if desc is not None and desc._spec.shape not in ((), UNKNOWN_RANK):
        return desc._spec
    port = next(port for port in step.operator.outputs if port.name == slot.port)
    symbols = {port.name: port.symbol for port in step.operator.inputs}
    specs = [spec_of(value.type) for value in operands.values()]
    alike = [
        spec.dtype
        for each, spec in zip(operands, specs)
        if port.symbol and symbols[each.port] == port.symbol
    ]
    dtypes = (
        [desc._dtype]
        if desc
        else [
            *alike,
            *(spec.dtype for spec in specs),
            *(port.dtypes if len(port.dtypes) == 1 else ()),
        ]
    )
    dtype = next((dtype for dtype in dtypes if desc or dtype in port.dtypes), None)
    if dtype is None:
        raise step.error(
            f"has no meaning to infer '{slot}' from; give that output a desc, or use ge.define"
        )
    return Spec((UNKNOWN_EXTENT,) * (specs[0].ndim if specs else 0), dtype)
