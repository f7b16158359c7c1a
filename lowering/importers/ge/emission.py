"""Emitting `ge` IR for the steps of a graph, with type inference and checking."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, NameLoc, StringAttr
from xdsl.ir import Region, SSAValue

from msir.dialects import ge as dialect
from msir.dialects import signature
from msir.dialects.diagnostics import annotated
from msir.dialects.dtypes import Array, Spec, spec_of, spec_of_array, tensor_type
from msir.dialects.ge.control import IdentityN, Save
from msir.dialects.ge.unknowns import compatible, is_ranked
from msir.dialects.locations import locate, location_at
from msir.dialects.names import identifier
from msir.lowering.ge_passes.insert_casts import with_casts
from msir.lowering.importers.ge import control, descs, layouts, undeclared
from msir.lowering.importers.ge.errors import NotInferred, blaming
from msir.lowering.importers.ge.records import UNDEFINED, Desc, Edge, Plan, Slot, Step
from msir.lowering.importers.ge.staging import Stage
from msir.lowering.python.arguments import Pattern
from msir.runtime.tensor.graph import new_block
from msir.runtime.tensor.placeholder import SymbolicAxis

_X, _Y = Slot("x"), Slot("y")


@dataclass
class VariableState:
    """A GE Variable, which becomes a weight of the module."""

    step: Step
    spec: Spec
    is_read: bool = False
    """Whether it is read before it is written, so that its value on entry is needed."""
    is_written: bool = False

    @property
    def name(self) -> str:
        return _variable_name(self.step)


def _variable_name(step: Step) -> str:
    name, container = str(step.attrs["shared_name"] or step.name), step.attrs["container"]
    return f"{container}::{name}" if container else name


class Emitted(NamedTuple):
    module: ModuleOp
    variables: Sequence[VariableState]
    """These follow the inputs as arguments. Those that are written also follow the results."""


def declared_inputs(plan: Plan) -> list[Desc]:
    return [step.output_descs[_Y] for step in plan.inputs]


def free_axes(desc: Desc, rank: int) -> Pattern:
    """The axes of a Data of this rank that may have several sizes."""
    limits = desc.limits or [(0, None)] * rank
    return [
        None if least == greatest else SymbolicAxis(least, greatest) for least, greatest in limits
    ]


def emit(plan: Plan, specs: Sequence[Spec] | None = None, *, insert_casts: bool = False) -> Emitted:
    """`specs` are the inputs of some runs, which the caller checks against the descs of the Data."""
    is_for_run = specs is not None
    specs = [desc.spec for desc in declared_inputs(plan)] if specs is None else specs
    stage = Stage(new_block(specs), insert_casts, is_for_run)
    emitter = _GraphEmitter(stage, dict(zip(plan.inputs, stage.block.args)))
    results = emitter.run(plan)
    if stage.undecided:
        with annotated():
            raise stage.undecided[0]
    variables = list(emitter.variables.values())
    written = [variable for variable in variables if variable.is_written]
    slots = [*(signature.Slot(spec_of(y.type)) for y in results), *map(_weight, written)]
    results += [emitter.values[Edge(variable.step, _Y)] for variable in written]
    location = location_at(plan.steps[0].position)
    stage.insert(func.ReturnOp(*results), location)
    main = func.FuncOp(
        "main",
        (stage.block.arg_types, [result.type for result in results]),
        Region(stage.block),
        arg_attrs=signature.marks([*map(signature.Slot, specs), *map(_weight, variables)]),
        res_attrs=signature.marks(slots),
    )
    main.location = location
    return Emitted(ModuleOp([main]), variables)


def _weight(variable: VariableState) -> signature.Slot:
    return signature.Slot(variable.spec, variable.name)


@dataclass
class _GraphEmitter:
    """Emits the main graph, or one instantiation of a subgraph."""

    stage: Stage
    arguments: Mapping[Step, SSAValue]
    is_main: bool = True
    formats: dict[Edge, str] = field(default_factory=dict)
    values: dict[Edge, SSAValue] = field(default_factory=dict)
    """The current value of each output."""
    aliases: dict[Edge, Edge] = field(default_factory=dict)
    """Maps an output that aliases another's memory, as an in-place update's does, to that output.
    """
    variables: dict[str, VariableState] = field(default_factory=dict)

    def run(self, plan: Plan) -> list[SSAValue]:
        """Emit every step, except those that depend on a step whose dtypes cannot be inferred yet."""
        skipped_steps: set[Step] = set()
        for step in plan.steps:
            if any(edge.step in skipped_steps for edge in step.inputs.values()):
                skipped_steps.add(step)
                continue
            location = NameLoc(StringAttr(step.name), location_at(step.position))
            try:
                with blaming(step.name, step.position), self.stage.at(location):
                    self._step(step)
            except NotInferred as error:
                self.stage.undecided.append(error)
                skipped_steps.add(step)
        if any(edge.step in skipped_steps for edge in plan.outputs):
            raise self.stage.undecided[0]
        # An update's own output is the value just after it, even if another update follows.
        return [self._read(edge) for edge in plan.outputs]

    def _aliased(self, edge: Edge) -> Edge:
        return self.aliases.get(edge, edge)

    def _read(self, edge: Edge, is_use: bool = True) -> SSAValue:
        if edge.step.kind != "Variable":
            return self.values[edge]
        variable = self._variable_at(edge)
        variable.is_read |= is_use and not variable.is_written
        return self.values[self._aliased(edge)]

    def _variable_at(self, edge: Edge) -> VariableState:
        return self.variables[_variable_name(self._aliased(edge).step)]

    def _step(self, step: Step) -> None:
        operands = {slot: self._operand(step, slot, edge) for slot, edge in step.inputs.items()}
        formats = layouts.input_formats(step, self.formats)
        results = self._results(step, operands, formats)
        _check_count(step, len(results))
        images = {
            slot: f for slot, f in formats.items() if layouts.fits(f, spec_of(operands[slot].type))
        }
        for slot, value in zip(step.outputs, results):
            edge, spec = Edge(step, slot), spec_of(value.type)
            if self.is_main and step.operator is dialect.Data:
                descs.check(step, slot, step.output_descs.get(slot), spec)
            else:
                descs.check_value(self.stage, step, slot, step.output_descs.get(slot), value)
            if not is_ranked(spec) and not self.stage.undecided:
                self.stage.undecided.append(_unranked(step, slot))
            self.values[edge] = value
            if step.operator is IdentityN and (format := formats.get(slot._replace(port="x"))):
                self.formats[edge] = format
            if format := layouts.output_format(step, slot, spec, images):
                self.formats[edge] = format
            if slot.port in step.operator.in_place and slot in step.inputs:
                self._update(step, slot, value)

    def _results(
        self, step: Step, operands: dict[Slot, SSAValue], formats: Mapping[Slot, str]
    ) -> Sequence[SSAValue]:
        if step.operator is dialect.Data:
            return [self._data(step)]
        if step.operator is dialect.Variable:
            return [self._variable(step)]
        if step.operator.subgraphs:
            return self._control_flow(step, operands)
        if step.operator is Save and not self.is_main:
            raise step.error("must be in the main graph")
        if step.operator.is_builder_only:
            _checked_inputs(self.stage, step, operands)
            return list(operands.values()) if step.operator is IdentityN else []
        return self._operator(step, operands, formats)

    def _operand(self, step: Step, slot: Slot, edge: Edge) -> SSAValue:
        if slot.port not in step.operator.in_place:
            return self._read(edge)
        target = self._aliased(edge)
        if target.step.operator is dialect.Const:
            raise step.error(
                f"updates '{slot}' in place, so the Const '{target.step.name}' must not feed it; "
                "use a Variable"
            )
        return self._read(target, is_use=step.kind != "Assign")

    def _update(self, step: Step, slot: Slot, value: SSAValue) -> None:
        target = self.aliases[Edge(step, slot)] = self._aliased(step.inputs[slot])
        if target.step.operator is dialect.Data and not self.is_main:
            raise step.error(
                f"cannot update '{slot}' in place, which comes from outside its subgraph; "
                "make the new value an output"
            )
        if not compatible(spec_of(value.type), spec_of(self.values[target].type)):
            raise step.error(
                f"cannot change '{target.step.name}' from {self.values[target].type} to {value.type}"
            )
        self.values[target] = value
        if target.step.kind == "Variable":
            self._variable_at(target).is_written = True

    def _data(self, step: Step) -> SSAValue:
        argument = self.arguments[step]
        if not self.is_main:
            descs.check_value(self.stage, step, _X, step.input_descs.get(_X), argument)
            return argument
        formats = layouts.port_formats(step, {})
        (value,) = self.stage.add(dialect.Data, {"x": [argument]}, step.attrs, formats)
        return _named(value, step)

    def _variable(self, step: Step) -> SSAValue:
        if not self.is_main:
            raise step.error("must be in the main graph, and enter a subgraph as an input")
        desc = step.output_descs.get(_Y)
        if desc is None or min(desc.spec.shape, default=0) < 0:
            raise step.error("needs a known shape; call update_output_desc_y or set_attr_value")
        initial: Array | None = step.attrs["value"]
        spec = desc.spec if initial is None else spec_of_array(initial)
        variable = VariableState(step, spec)
        if (first := self.variables.setdefault(variable.name, variable)) is not variable:
            earlier: Array | None = first.step.attrs["value"]
            if (
                earlier is not None
                and initial is not None
                and earlier.tobytes() != initial.tobytes()
            ):
                raise step.error(f"is the same as '{first.step.name}', but has another 'value'")
            target = self.aliases[Edge(step, _Y)] = Edge(first.step, _Y)
            return self.values[target]
        block = self.stage.block
        return _named(block.insert_arg(tensor_type(spec), len(block.args)), step)

    def _operator(
        self, step: Step, operands: dict[Slot, SSAValue], formats: Mapping[Slot, str]
    ) -> list[SSAValue]:
        if self.stage.inserts_casts:
            wired = [(slot.port, self._as_described(step, slot, x)) for slot, x in operands.items()]
            operands = dict(zip(operands, with_casts(self.stage, step.operator, wired)))
        specs = _checked_inputs(self.stage, step, operands)
        ports: dict[str, list[SSAValue]] = {}
        for slot, value in operands.items():
            if step.operator in descs.RANK_FROM_EXTENTS:
                value = descs.refined(self.stage, step.input_descs.get(slot), value)
            ports.setdefault(slot.port, []).append(value)
        declared = None
        if not step.operator.has_meaning():
            declared = [descs.assumed(step, slot, specs) for slot in step.outputs]
        recorded = layouts.port_formats(step, formats)
        attrs = undeclared.effective_attrs(step, self.stage, operands, recorded)
        results = self.stage.add(step.operator, ports, attrs, recorded, declared)
        if step.operator is dialect.Const:
            dtype = spec_of(results[0].type).dtype
            if dtype not in dialect.Const.outputs[0].dtypes:
                raise step.error(f"does not give {dtype.ge_name} for 'y'")
        return [_named(result, step) for result in results]

    def _as_described(self, step: Step, slot: Slot, value: SSAValue) -> SSAValue:
        desc = step.input_descs.get(slot)
        if desc is None or slot.port in step.operator.in_place:
            return value
        if desc.spec.dtype in (UNDEFINED, spec_of(value.type).dtype):
            return value
        return self.stage.add(dialect.Cast, {"x": [value]}, {"dst_type": desc.spec.dtype.code})[0]

    def _control_flow(self, step: Step, operands: Mapping[Slot, SSAValue]) -> Sequence[SSAValue]:
        """A result gets a format only if all the subgraphs that produce it agree on it."""
        _checked_inputs(self.stage, step, operands)
        given: dict[Slot, set[str | None]] = {slot: set() for slot in step.outputs}
        run = partial(self._subgraph, step, given)
        results = control.emit(step, list(operands.values()), self.stage, run, _invariants(step))
        for slot, formats in given.items():
            if len(formats) == 1 and (format := formats.pop()):
                self.formats[Edge(step, slot)] = format
        return results

    def _subgraph(
        self,
        parent: Step,
        given: Mapping[Slot, set[str | None]],
        slot: Slot,
        inputs: Sequence[SSAValue],
    ) -> list[SSAValue]:
        """Emit a subgraph on `inputs`, the parent's trailing operands, and add its results' formats
        to `given`.
        """
        plan, slots = parent.subgraphs[slot], list(parent.inputs)
        skipped = len(slots) - len(inputs)
        indices_of = _argument_indices(parent, plan, len(inputs))
        arguments = {data: inputs[at] for data, at in indices_of.items()}
        emitter = _GraphEmitter(self.stage, arguments, is_main=False)
        inherited = layouts.input_formats(parent, self.formats)
        for data, at in indices_of.items():
            if format := inherited.get(slots[skipped + at]):
                emitter.formats[Edge(data, _Y)] = format
        results = emitter.run(plan)
        if slot.port != "cond":
            for formats, edge in zip(given.values(), plan.outputs):
                formats.add(emitter.formats.get(edge))
        return results


def _argument_indices(parent: Step, subgraph: Plan, count: int) -> dict[Step, int]:
    """Map each Data of a subgraph to its index among the `count` slots of the parent's `input`."""
    indices_of: dict[Step, int] = {}
    indices = set()
    for data in subgraph.inputs:
        with blaming(data.name, data.position):
            if data.parent_index is not None:
                at = data.parent_index - (len(parent.inputs) - count)
                which = f"_parent_node_index {data.parent_index}"
            else:
                at = data.attrs["index"]
                which = f"index {at}"
                if at in indices:
                    raise data.error(
                        f"has {which}, as another Data of '{subgraph.name}' has; call set_attr_index"
                    )
                indices.add(at)
            if not 0 <= at < count:
                raise data.error(
                    f"has {which}, which is none of the {count} slots of 'input' of '{parent.name}'"
                )
        indices_of[data] = at
    return indices_of


def _invariants(step: Step) -> set[int]:
    """The slots of a While that its body passes on as they are."""
    if (body := step.subgraphs.get(Slot("body"))) is None:
        return set()
    indices = _argument_indices(step, body, len(step.inputs))
    return {at for at, edge in enumerate(body.outputs) if indices.get(edge.step) == at}


def _named(value: SSAValue, step: Step) -> SSAValue:
    if step.is_named:
        value.name_hint = identifier(step.name)
    return value


def _unranked(step: Step, slot: Slot) -> NotInferred:
    message = f"gives '{slot}' of an unknown rank, which IR cannot show; a Session can run it"
    return locate(NotInferred(str(step.error(message))), [step.position])


def _checked_inputs(
    stage: Stage, step: Step, operands: Mapping[Slot, SSAValue]
) -> dict[Slot, Spec]:
    for slot, value in operands.items():
        descs.check_value(stage, step, slot, step.input_descs.get(slot), value)
    return {slot: spec_of(value.type) for slot, value in operands.items()}


def _check_count(step: Step, results: int) -> None:
    if results == len(step.outputs):
        return
    message = f"gives {results} results, but has {len(step.outputs)} outputs"
    if dynamic := [port.name for port in step.operator.outputs if port.kind == "dynamic"]:
        message += f"; call create_dynamic_output_{dynamic[0]} with the right count"
    raise step.error(message)
