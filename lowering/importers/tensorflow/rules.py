"""The table from TensorFlow's operators to functions on Tensors."""

from typing import Any

from msir.dialects import ge
from msir.lowering.ge_passes.run_time_shapes import RULES
from msir.lowering.importers.core.rules import Table, known
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply_all
from msir.runtime.tensor.extents import known_elements

_TYPES_OF_INPUTS = """Index N SrcT T TI T_threshold Ta Taxis Tb Tblock_shape Tcrops Tdim Tidx Tindex
    Tindices Tk Tlabels Tlen Tmultiples Tnumsegments Tpaddings Tparams Tperm Tshape Tshift U
    shape_type"""
_HINTS = "grad_a grad_b grad_x grad_y use_cudnn_on_gpu validate_indices"

TABLE = Table(ignored=frozenset(f"{_TYPES_OF_INPUTS} {_HINTS}".split()))
rule = TABLE.rule


def apply_sized(operator: type[ge.Operator], *inputs: Tensor, **attributes: Any) -> list[Tensor]:
    """One of GE's operators, whose inputs that give extents may be computed from data."""
    ports, stage = RULES[operator]
    pairs = [*zip(operator.inputs, inputs)]
    late = [port for port, x in pairs if port.name in ports and known_elements(x) is None]
    kept = ports if late else ()
    given = {
        port.name: operator.static_value(known(x)) if port.static and port.name not in kept else x
        for port, x in pairs
    }
    if not late:
        return [*apply_all(operator, *given.values(), **attributes)]
    result = stage(ge.Node.of(operator, [*given.values()], attributes))
    return [result] if isinstance(result, Tensor) else [*result]
