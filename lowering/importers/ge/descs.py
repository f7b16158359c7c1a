"""Checking inferred types against the descs of a node, and typing outputs that have no inference."""

from collections.abc import Mapping

import numpy as np
from xdsl.ir import SSAValue

from msir.dialects import ge as dialect
from msir.dialects.dtypes import I64, UNKNOWN_EXTENT, DType, Spec, spec_of
from msir.dialects.ge.unknowns import UNKNOWN_RANK, compatible, is_ranked
from msir.lowering.importers.ge.errors import GraphError
from msir.lowering.importers.ge.records import UNDEFINED, Desc, Slot, Step
from msir.lowering.importers.ge.staging import Stage
from msir.runtime.tensor import control, wrap
from msir.runtime.tensor.graph import building

_TO_BE_INFERRED = ((), UNKNOWN_RANK)

RANK_FROM_EXTENTS = (dialect.GatherNd, dialect.Squeeze)
"""The operators whose result has a rank that depends on an input's extents."""


def check(step: Step, slot: Slot, desc: Desc | None, found: Spec) -> None:
    if desc is None:
        return
    described = desc.spec.cast(found.dtype) if desc.spec.dtype is UNDEFINED else desc.spec
    if described.dtype is not found.dtype:
        is_input = step.input_descs.get(slot) is desc and step.operator is not dialect.Data
        advice = f"; insert a Cast with dst_type = {described.dtype.code}" if is_input else ""
        raise step.error(
            f"has {found.dtype.ge_name} on '{slot}', "
            f"but its desc says {described.dtype.ge_name}{advice}"
        )
    fits = described.shape in _TO_BE_INFERRED or compatible(found, described)
    if not fits or (is_ranked(found) and not desc.admits(found.shape)):
        raise _mismatch(step, slot, desc, str(list(found.shape)))


def _mismatch(step: Step, slot: Slot, desc: Desc, shape: str) -> GraphError:
    return step.error(f"has shape {shape} on '{slot}', but its desc says {desc.shape_text}")


def check_value(stage: Stage, step: Step, slot: Slot, desc: Desc | None, value: SSAValue) -> None:
    """As `check`. For a run, the extents that are still unknown are checked when it gets there."""
    check(step, slot, desc, found := spec_of(value.type))
    if desc is None or not stage.is_for_run or not is_ranked(found):
        return
    limits = [(n, *pair) for n, pair in zip(found.shape, desc.limits)]
    if not any(n < 0 and (least or greatest is not None) for n, least, greatest in limits):
        return
    least = np.array([least for _, least, _ in limits])
    greatest = np.array([I64.limits[1] if n is None else n for *_, n in limits])
    parts = str(_mismatch(step, slot, desc, "\0")).split("\0", 1)
    template = "{0}".join(part.replace("{", "{{").replace("}", "}}") for part in parts)
    shape = wrap(stage.add(dialect.Shape, {"x": [value]}, {"dtype": I64.code})[0])
    with building(stage):
        control.check(
            (shape >= wrap(least)) & (shape <= wrap(greatest)), ValueError, template, shape
        )


def refined(stage: Stage, desc: Desc | None, value: SSAValue) -> SSAValue:
    """`value`, which has been checked, with the extents that only its desc knows."""
    found = spec_of(value.type)
    if desc is None or desc.spec.shape in _TO_BE_INFERRED or not is_ranked(found):
        return value
    return stage.retyped(value, found.reshaped(list(map(max, found.shape, desc.spec.shape))))


def assumed(step: Step, slot: Slot, inputs: Mapping[Slot, Spec]) -> Spec:
    """The type of an output without an inference rule: its desc, or else the first input's rank."""
    if slot in inputs:
        return inputs[slot]
    desc = step.output_descs.get(slot)
    shape, dtype = Spec((), UNDEFINED) if desc is None else desc.spec
    if dtype is UNDEFINED:
        dtype = _assumed_dtype(step, slot, inputs)
    if shape not in _TO_BE_INFERRED:
        return Spec(shape, dtype)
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
