"""Checking inferred types against the descs of a node, and typing outputs that have no inference."""

from collections.abc import Mapping

from msir.dialects import ge as dialect
from msir.dialects.dtypes import UNKNOWN_EXTENT, DType, Spec
from msir.dialects.ge.unknowns import UNKNOWN_RANK, compatible, is_ranked
from msir.lowering.importers.ge.records import Desc, Slot, Step

_TO_BE_INFERRED = ((), UNKNOWN_RANK)


def check(step: Step, slot: Slot, desc: Desc | None, found: Spec) -> None:
    if desc is None:
        return
    described = desc.spec
    if described.dtype is not found.dtype:
        is_input = step.input_descs.get(slot) is desc and step.operator is not dialect.Data
        advice = f"; insert a Cast with dst_type = {described.dtype.code}" if is_input else ""
        raise step.error(
            f"has {found.dtype.ge_name} on '{slot}', "
            f"but its desc says {described.dtype.ge_name}{advice}"
        )
    if described.shape not in _TO_BE_INFERRED and not compatible(found, described):
        raise step.error(
            f"has shape {list(found.shape)} on '{slot}', but its desc says {list(described.shape)}"
        )


def assumed(step: Step, slot: Slot, inputs: Mapping[Slot, Spec]) -> Spec:
    """The type of an output without an inference rule: its desc, or else the first input's rank."""
    if slot in inputs:
        return inputs[slot]
    desc = step.output_descs.get(slot)
    if desc is not None and desc.spec.shape not in _TO_BE_INFERRED:
        return desc.spec
    dtype = _assumed_dtype(step, slot, inputs) if desc is None else desc.spec.dtype
    first = next(iter(inputs.values()), Spec((), dtype))
    return Spec((UNKNOWN_EXTENT,) * first.ndim if is_ranked(first) else UNKNOWN_RANK, dtype)


def _assumed_dtype(step: Step, slot: Slot, inputs: Mapping[Slot, Spec]) -> DType:
    output = next(port for port in step.operator.outputs if port.name == slot.port)
    tied = {port.name for port in step.operator.inputs if port.symbol == output.symbol is not None}
    candidates = [spec.dtype for each, spec in inputs.items() if each.port in tied]
    candidates += [spec.dtype for spec in inputs.values()]
    if len(output.dtypes) == 1:
        candidates += output.dtypes
    for dtype in candidates:
        if dtype in output.dtypes:
            return dtype
    raise step.error(
        f"has no meaning to infer '{slot}' from; give that output a desc, or use ge.define"
    )
