"""The attributes outside a prototype that change a result. GE's parsers put them on nodes."""

from collections.abc import Mapping
from typing import Any

from xdsl.ir import SSAValue

from msir.dialects import ge as dialect
from msir.dialects.dtypes import Shape, spec_of
from msir.dialects.ge.convolution import attrs_in_layout
from msir.dialects.ge.inference import format_of
from msir.dialects.ge.shapes import relaid, same_padding
from msir.dialects.ge.unknowns import NotInferable
from msir.lowering.importers.ge.records import Slot, Step
from msir.lowering.importers.ge.staging import Stage

PADDING_ATTRS = ("padding", "auto_pad")

_EXPLICIT = ("", "NOTSET", "EXPLICIT", "CALCULATED", "PAD")
_SAME = ("SAME", "SAME_UPPER", "SAME_LOWER")


def is_convolution(operator: type[dialect.Operator]) -> bool:
    return {"pads", "dilations"} <= {attr.name for attr in operator.attrs}


def effective_attrs(
    step: Step, stage: Stage, operands: Mapping[Slot, SSAValue], formats: Mapping[str, str]
) -> Mapping[str, Any]:
    if step.extras.get("noop_with_empty_axes") is False:
        axes = operands.get(Slot("axes"))
        if axes is not None and 0 in spec_of(axes.type).shape:
            raise step.error("needs its 'axes' listed, since 'noop_with_empty_axes' is false")
    if not is_convolution(step.operator):
        return step.attrs
    modes = (str(step.extras.get(name, "")).upper() for name in PADDING_ATTRS)
    mode = next((mode for mode in modes if mode not in _EXPLICIT), None)
    if mode is None:
        return step.attrs
    if mode == "VALID":
        return {**step.attrs, "pads": (0,) * 2 * (len(step.attrs["strides"]) - 2)}
    if mode not in _SAME:
        raise step.error(f"needs a padding of VALID, {', '.join(_SAME)} or NOTSET, got {mode}")
    order = -1 if mode == "SAME_LOWER" else 1
    pairs = _same_pads(step, stage, operands, formats)
    return {**step.attrs, "pads": tuple(count for pair in pairs for count in pair[::order])}


def _same_pads(
    step: Step, stage: Stage, operands: Mapping[Slot, SSAValue], formats: Mapping[str, str]
) -> list[tuple[int, int]]:
    def shape(size_port: str, *ports: str) -> Shape:
        if (size := operands.get(Slot(size_port))) is None:
            return next(spec_of(x.type).shape for slot, x in operands.items() if slot.port in ports)
        array = stage.constant_value(size)
        return (-2,) if array is None else tuple(array.ravel().tolist())

    x, filter = shape("input_size", "x", "input"), shape("filter_size", "filter")
    if Slot("input_size") in operands and not any(x):
        raise step.error("needs a non-zero 'input_size' for a padding of SAME")
    unknown = NotInferable(f"{step.kind} needs its extents known for a padding of SAME")
    if (-2,) in (x, filter):
        raise unknown
    gives_filter = Slot("filter") not in operands
    node = dialect.Node(step.operator, {}, dict(step.attrs), formats)
    layout = format_of(node, "x" if gives_filter else step.outputs[0].port)
    filter_port = step.outputs[0].port if gives_filter else "filter"
    filter_layout = formats.get(filter_port, "HWCN" if "Depthwise" in step.kind else layout)
    axes = "DHW"[5 - len(x) :]

    is_forward = step.operator in (dialect.Conv2D, dialect.DepthwiseConv2D)
    attrs = step.attrs if is_forward else attrs_in_layout(node, layout)
    strides, dilations = (relaid(attrs[name], layout, axes) for name in ("strides", "dilations"))
    extents, sizes = relaid(x, layout, axes), relaid(filter, filter_layout, axes)
    # With a stride of 1 the padding is the same for every extent.
    extents = tuple(1 if stride == 1 else n for n, stride in zip(extents, strides))
    if min(*extents, *sizes) < 0:
        raise unknown
    if min(strides) < 1:
        raise step.error(f"needs positive 'strides', got {step.attrs['strides']}")
    return list(map(same_padding, extents, sizes, strides, dilations))
