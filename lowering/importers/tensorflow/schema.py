"""The parts of TensorFlow's GraphDef that say what a graph computes."""

from msir.lowering.importers.core.schemas import message_classes

_TYPES = """invalid float double int32 uint8 int16 int8 string complex64 int64 bool qint8 quint8 qint32
    bfloat16 qint16 quint16 uint16 complex128 half resource variant uint32 uint64 float8_e5m2
    float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz int4 uint4 int2 uint2
    float4_e2m1fn"""
TYPE_NAMES = dict(enumerate(_TYPES.split()))
REFERENCE = 100
"""This is added to a type's code for a reference to a variable of TensorFlow 1."""

_VALUES = {
    2: "bytes s",
    3: "int64 i",
    4: "float f",
    5: "bool b",
    6: "DataType type",
    7: "TensorShapeProto shape",
    8: "TensorProto tensor",
}
_ATTRIBUTE = _VALUES | {1: "ListValue list", 9: "string placeholder", 10: "NameAttrList func"}

_MESSAGES = {
    "GraphDef": {
        1: "repeated NodeDef node",
        2: "FunctionDefLibrary library",
        3: "int32 version",
        4: "VersionDef versions",
        5: "Unread debug_info",
    },
    "Unread": {},
    "VersionDef": {1: "int32 producer"},
    "NodeDef": {
        1: "string name",
        2: "string op",
        3: "repeated string input",
        5: "map string AttrValue attr",
    },
    "AttrValue": {number: f"oneof value {field}" for number, field in _ATTRIBUTE.items()},
    "ListValue": {
        number: f"repeated {field}"
        for number, field in (_VALUES | {9: "NameAttrList func"}).items()
    },
    "NameAttrList": {1: "string name"},
    "TensorShapeProto": {2: "repeated Dim dim", 3: "bool unknown_rank"},
    "Dim": {1: "int64 size"},
    "TensorProto": {
        1: "DataType dtype",
        2: "TensorShapeProto tensor_shape",
        4: "bytes tensor_content",
        5: "repeated float float_val",
        6: "repeated double double_val",
        7: "repeated int32 int_val",
        8: "repeated bytes string_val",
        10: "repeated int64 int64_val",
        11: "repeated bool bool_val",
        13: "repeated int32 half_val",
        16: "repeated uint32 uint32_val",
        17: "repeated uint64 uint64_val",
    },
    "FunctionDefLibrary": {1: "repeated FunctionDef function"},
    "FunctionDef": {
        1: "OpDef signature",
        3: "repeated NodeDef node_def",
        4: "map string string ret",
        6: "map string string control_ret",
    },
    "OpDef": {
        1: "string name",
        2: "repeated ArgDef input_arg",
        3: "repeated ArgDef output_arg",
    },
    "ArgDef": {1: "string name"},
}
_CODES = {code: f"DT_{name.upper()}" for code, name in TYPE_NAMES.items()}
_CODES |= {code + REFERENCE: f"{name}_REF" for code, name in _CODES.items() if code}

GraphDef = message_classes("tensorflow", _MESSAGES, {"DataType": _CODES}).GraphDef
