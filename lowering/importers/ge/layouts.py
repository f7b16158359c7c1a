"""Format propagation, since a graph usually declares formats on a few ports only."""

from collections.abc import Mapping

from msir.dialects.dtypes import Spec
from msir.dialects.ge.unknowns import is_ranked
from msir.lowering.ge_passes.peephole import POINTWISE
from msir.lowering.importers.ge.records import Edge, Slot, Step

_VOLUMES = ("NCDHW", "NDHWC", "DHWCN")
_KEEP_THEIR_AXES = POINTWISE | {
    *("Assign", "AssignAdd", "AssignSub", "ApplyGradientDescent", "AscendQuant", "AscendDequant"),
    *("ConcatV2", "Split", "SplitV", "Slice", "Pad", "PadV3", "Tile", "ReverseV2", "Select"),
    *("SoftmaxV2", "LogSoftmaxV2", "LayerNorm", "RmsNorm", "LRN", "PRelu", "StopGradient"),
    *("ResizeBilinearV2", "ResizeNearestNeighborV2", "ZerosLike", "OnesLike", "Cumsum", "Cumprod"),
    *("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"),
    *("StridedSlice", "StridedSliceV2", "StridedSliceGrad", "Sort", "TopKV2", "Tril", "Triu"),
    *("GatherElements", "ScatterElements", "TensorScatterAdd", "TensorScatterUpdate"),
    *("ReluGrad", "Relu6Grad", "LeakyReluGrad", "EluGrad", "GeluGrad", "SigmoidGrad", "TanhGrad"),
    *("SoftplusGrad", "SoftmaxGrad", "LogSoftmaxGrad", "LayerNormGrad", "RmsNormGrad"),
    *("ResizeBilinearV2Grad", "ResizeNearestNeighborV2Grad", "ReduceAll", "ReduceAny"),
}


def input_formats(step: Step, known: Mapping[Edge, str]) -> dict[Slot, str]:
    """An input without a format of its own takes its producer's."""
    found = {}
    for slot, edge in step.inputs.items():
        desc = step.input_descs.get(slot)
        if format := (desc and desc.layout) or known.get(edge):
            found[slot] = format
    return found


def port_formats(step: Step, inputs: Mapping[Slot, str]) -> dict[str, str]:
    """The formats that the IR records: declared ones, and inherited ones unless the operator is
    pointwise.
    """
    descs = (*step.output_descs.items(), *step.input_descs.items())
    given = {slot.port: desc.layout for slot, desc in descs if desc.layout}
    if step.kind in POINTWISE:
        return given
    return {slot.port: format for slot, format in inputs.items()} | given


def fits(format: str, spec: Spec) -> bool:
    """Whether a tensor may be a batch of images, or of volumes, in this format."""
    return not is_ranked(spec) or spec.ndim == (5 if format in _VOLUMES else 4)


def output_format(step: Step, slot: Slot, spec: Spec, inputs: Mapping[Slot, str]) -> str | None:
    """The format of an output. `inputs` has those formats of the inputs that fit their ranks."""
    desc = step.output_descs.get(slot)
    if desc is not None and desc.layout:
        return desc.layout
    format = _inferred_format(step, inputs)
    return format if format and fits(format, spec) else None


def _inferred_format(step: Step, inputs: Mapping[Slot, str]) -> str | None:
    if step.kind.endswith("BackpropFilter"):
        return None
    if step.kind == "TransData":
        return None if step.attrs["dst_format"] == "ND" else str(step.attrs["dst_format"])
    images = [format for each, format in inputs.items() if each.port != "filter"]
    if "data_format" in step.attrs:
        if images:
            return images[0]
        if step.attrs["data_format"] in ("NCHW", "NHWC") or step.kind.startswith("Conv3D"):
            return str(step.attrs["data_format"])
    return images[0] if images and _keeps_its_axes(step) else None


def _keeps_its_axes(step: Step) -> bool:
    moves_axes = step.attrs.get("new_axis_mask") or step.attrs.get("shrink_axis_mask")
    return step.kind in _KEEP_THEIR_AXES and not moves_axes
