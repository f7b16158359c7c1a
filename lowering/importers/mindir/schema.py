"""The parts of MindIR's protobuf messages that msir reads or writes, and their numbered values."""

from enum import IntEnum

from msir.dialects import dtypes as t
from msir.lowering.importers.core.schemas import message_classes

MESSAGES = message_classes(
    "mind_ir",
    {
        "Model": {
            1: "string ir_version",
            2: "string producer_name",
            3: "string producer_version",
            4: "string domain",
            5: "string model_version",
            6: "string doc_string",
            7: "Graph graph",
            8: "repeated Graph functions",
            9: "bytes preprocessor",
            10: "bool little_endian",
            11: "bytes parallel",
            12: "repeated Primitive primitives",
            13: "int64 mind_ir_version",
            14: "repeated bytes user_info",
        },
        "Graph": {
            1: "repeated Node node",
            2: "string name",
            3: "repeated Tensor parameter",
            5: "repeated ValueInfo input",
            6: "repeated ValueInfo output",
            8: "repeated Attribute attribute",
            10: "repeated bytes map_parameter",
        },
        "Node": {
            1: "repeated string input",
            2: "repeated string output",
            3: "string name",
            4: "string op_type",
            5: "repeated Attribute attribute",
            7: "string domain",
        },
        "Primitive": {
            1: "string name",
            2: "string op_type",
            3: "repeated Attribute attribute",
            5: "int32 prim_type",
        },
        "ValueInfo": {1: "string name", 2: "repeated Tensor tensor", 5: "Attribute attr_info"},
        "Attribute": {
            1: "string name",
            2: "float f",
            3: "int64 i",
            4: "double d",
            5: "bytes s",
            8: "repeated float floats",
            9: "repeated double doubles",
            10: "repeated int64 ints",
            11: "repeated bytes strings",
            12: "repeated Tensor tensors",
            15: "string ref_attr_name",
            16: "int32 type",
            17: "repeated Attribute values",
        },
        "Tensor": {
            1: "repeated int64 dims",
            2: "int32 data_type",
            7: "string name",
            9: "bytes raw_data",
            12: "ExternalData external_data",
            13: "string ref_key",
            16: "int32 compression_type",
            17: "repeated bytes quant_params",
        },
        "ExternalData": {1: "string location", 2: "int64 offset", 3: "int64 length"},
    },
    syntax="proto2",
)


class Kind(IntEnum):
    """What an Attribute holds, beside the scalars, whose numbers are those of `DTYPES`."""

    FLOAT = 1
    INT64 = 7
    STRING = 8
    BOOL = 9
    DOUBLE = 11
    TENSORS = 19
    TUPLE = 20
    LIST = 21
    UMONAD = 23
    IOMONAD = 24
    NONE = 25
    FUNCGRAPHCLOSURE = 27
    PARTIALCLOSURE = 28
    UNIONFUNCCLOSURE = 29
    SCALAR = 39


PRIMITIVE, PRIMITIVE_FUNCTION = 1, 2
"""The first has attributes. The second takes what Python gives its constructor as further inputs."""

REFERENCE = "REF::"
"""It starts the `op_type` of a node, before the name of a primitive, a function or a value."""

CHECK = "msir_check"
"""The attribute of a Gather that msir wrote as an assertion, which fails unless its index is 0."""

DTYPES = {
    1: t.F32, 2: t.U8, 3: t.I8, 4: t.U16, 5: t.I16, 6: t.I32, 7: t.I64, 9: t.BOOL, 10: t.F16,
    12: t.U32, 13: t.U64, 14: t.C64, 15: t.C128, 16: t.BF16, 17: t.F64, 11: t.F64,
}  # fmt: skip
"""The `data_type` of a Tensor."""

TYPE_IDS = {
    30: t.BOOL, 32: t.I8, 33: t.I16, 34: t.I32, 35: t.I64, 37: t.U8, 38: t.U16, 39: t.U32,
    40: t.U64, 42: t.F16, 43: t.F32, 44: t.F64, 45: t.BF16, 51: t.C64, 52: t.C128,
}  # fmt: skip
"""A dtype that is the input of a primitive."""
