"""An IR builder that checks operators whose extents or ranks may be unknown."""

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import Block, SSAValue

from msir.dialects import ge as dialect
from msir.dialects.dtypes import Array, Spec, spec_of, tensor_type
from msir.dialects.ge import ranks
from msir.dialects.ge.checks import check_formats, check_results, check_sources
from msir.lowering.ge_passes.known import KnownValues, depends_on_data
from msir.lowering.ge_passes.run_time_shapes import may_come_from_data
from msir.lowering.importers.ge.errors import NotInferred
from msir.runtime.tensor.graph import Graph


class Stage(Graph):
    def __init__(self, block: Block, inserts_casts: bool, is_for_run: bool) -> None:
        """With `is_for_run`, the block checks each desc that only a run can be compared with."""
        super().__init__(block)
        self.inserts_casts = inserts_casts
        self.undecided: list[NotInferred] = []
        """The reasons why the block cannot be given as IR, although the graph may be valid."""
        self.is_for_run = is_for_run
        self._known = KnownValues()

    def add(
        self,
        operator: type[dialect.Operator],
        wired: Mapping[str, Sequence[SSAValue]],
        attrs: Mapping[str, Any],
        formats: Mapping[str, str] | None = None,
        declared: Sequence[Spec] | None = None,
    ) -> Sequence[SSAValue]:
        """`declared` gives the results of an operator that cannot infer them."""
        ports = [(port, list(wired.get(port.name, ()))) for port in operator.inputs]
        check_sources(operator, ports)
        inputs: list[Any] = []
        for port, values in ports:
            specs = tuple(spec_of(value.type) for value in values)
            inputs.append(specs if port.kind == "dynamic" else next(iter(specs), None))
            if not port.static or not values:
                continue
            if (array := self._known[values[0]]) is not None:
                inputs[-1] = operator.static_value(array)
                if not isinstance(values[0].owner, dialect.Const):
                    values[0] = self.literal(array)
            elif not may_come_from_data(operator, port.name) and depends_on_data(values[0]):
                raise TypeError(
                    f"{operator.__name__} needs '{port.name}', which decides the shape of its "
                    "result, to depend on constants and shapes alone"
                )
        given = {name: value for name, value in attrs.items() if value is not None}
        node = dialect.Node.of(operator, inputs, given, formats)
        check_formats(node)
        if declared is None:
            declared = ranks.infer(node)
        else:
            check_results(node, declared)
        op = operator.from_node(node, [values for _, values in ports], declared)
        return self.insert(op).results

    def constant_value(self, value: SSAValue) -> Array | None:
        return self._known[value]

    def retyped(self, value: SSAValue, spec: Spec) -> SSAValue:
        """Cast `value` to a compatible type, since `scf` needs its types to match exactly."""
        if spec_of(value.type) == spec:
            return value
        op = dialect.Identity.create(operands=[value], result_types=[tensor_type(spec)])
        return self.insert(op).results[0]
