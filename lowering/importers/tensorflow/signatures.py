"""What a GraphDef does not say about the outputs of its nodes."""

from msir.lowering.importers.tensorflow.operations import Operation
from msir.lowering.importers.tensorflow.values import type_name

_BATCH_NORM = ("y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2")
OUTPUTS: dict[str, tuple[str, ...]] = {
    "FusedBatchNorm": _BATCH_NORM,
    "FusedBatchNormV2": _BATCH_NORM,
    "FusedBatchNormV3": (*_BATCH_NORM, "reserve_space_3"),
    "ListDiff": ("out", "idx"),
    "MaxPoolWithArgmax": ("output", "argmax"),
    "Merge": ("output", "value_index"),
    "NonMaxSuppressionV4": ("selected_indices", "valid_outputs"),
    "NonMaxSuppressionV5": ("selected_indices", "selected_scores", "valid_outputs"),
    "SoftmaxCrossEntropyWithLogits": ("loss", "backprop"),
    "SparseSoftmaxCrossEntropyWithLogits": ("loss", "backprop"),
    "Switch": ("output_false", "output_true"),
    "TensorArrayConcatV3": ("value", "lengths"),
    "TensorArrayV3": ("handle", "flow"),
    "TensorListConcatV2": ("tensor", "lengths"),
    "TensorListPopBack": ("output_handle", "tensor"),
    "TopKV2": ("values", "indices"),
    "Unique": ("y", "idx"),
    "UniqueWithCounts": ("y", "idx", "count"),
}
"""For each operator of the table that has several named outputs, their names."""

_PREDICATES = """All Any ApproximateEqual Equal Greater GreaterEqual InTopKV2 IsFinite IsInf IsNan Less
    LessEqual LogicalAnd LogicalNot LogicalOr NotEqual"""
_FLOAT_RESULTS = "CropAndResize Dequantize ResizeBicubic ResizeBilinear"
_FIXED_TYPES = {
    **dict.fromkeys(_PREDICATES.split(), "bool"),
    **dict.fromkeys(_FLOAT_RESULTS.split(), "float"),
    **dict.fromkeys(("Bucketize", "NonMaxSuppressionV2", "NonMaxSuppressionV3", "Rank"), "int32"),
    "Where": "int64",
}
_TYPE_ATTRIBUTES = ("dtype", "out_type", "output_type", "DstT", "Tout", "Tparams", "T", "Tidx")
_COUNTS = ("num", "num_split", "num_partitions")


def _types_listed(op: Operation) -> list[int]:
    lists = (op.attributes[name].list.type for name in ("Tout", "T") if name in op.attributes)
    return [*next(lists, ())]


def output_count(op: Operation) -> int:
    """A batch norm's statistics and a Merge's choice are not counted, since no model returns them."""
    if op.type.startswith(("FusedBatchNorm", "Merge")):
        return 1
    counts = [op.attribute(name) for name in _COUNTS if name in op.attributes]
    return max(1, *counts, len(OUTPUTS.get(op.type, ())), len(_types_listed(op)))


def output_type(op: Operation, slot: int) -> str | None:
    """The name of an output's element type, if the node's attributes tell it."""
    if op.type in _FIXED_TYPES:
        return _FIXED_TYPES[op.type]
    if listed := _types_listed(op):
        return type_name(listed[slot]) if slot < len(listed) else None
    if slot >= output_count(op) or (slot and op.type in OUTPUTS):
        return None
    codes = (op.attributes[name].type for name in _TYPE_ATTRIBUTES if name in op.attributes)
    return next(map(type_name, codes), None)
