"""The fields of ModelDef that msir uses. The others describe a device's memory and streams."""

from typing import Any

from msir.dialects import dtypes as t
from msir.lowering.importers.core.schemas import message_classes

Message = Any

_DTYPE_NAMES = """
    UNDEFINED FLOAT FLOAT16 INT8 UINT8 INT16 UINT16 INT32 INT64 UINT32 UINT64 BOOL DOUBLE STRING
    DUAL_SUB_INT8 DUAL_SUB_UINT8 COMPLEX64 COMPLEX128 QINT8 QINT16 QINT32 QUINT8 QUINT16 RESOURCE
    STRING_REF DUAL VARIANT BF16 INT4 UINT1 INT2 UINT2 COMPLEX32 HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN
    FLOAT8_E8M0 FLOAT6_E3M2 FLOAT6_E2M3 FLOAT4_E2M1 FLOAT4_E1M2 HIFLOAT4
"""
DESC_DTYPES = [t.BY_GE_NAME[f"DT_{name}"] for name in _DTYPE_NAMES.split()]
"""By their code in a descriptor. Attributes use the API's codes, which differ."""

LIST_FIELDS = {
    "s": "STRING",
    "i": "INT",
    "f": "FLOAT",
    "b": "BOOL",
    "bt": "BYTES",
    "td": "TENSOR_DESC",
    "t": "TENSOR",
    "g": "GRAPH",
    "na": "NAMED_ATTRS",
    "dt": "DATA_TYPE",
}
"""The fields of a list, in the order of `val_type` from 1 on."""

_ATTRS = "map string AttrDef attr"
_ONE_OF = {
    **{1: "ListValue list", 2: "bytes s", 3: "int64 i", 4: "float f", 5: "bool b", 7: "bytes bt"},
    **{10: "NamedAttrs func", 11: "TensorDescriptor td", 12: "TensorDef t", 13: "GraphDef g"},
    **{14: "ListListInt list_list_int", 15: "int64 dt", 16: "ListListFloat list_list_float"},
}
_LISTS = {
    **{2: "bytes s", 3: "int64 i", 4: "float f", 5: "bool b", 7: "bytes bt"},
    **{8: "TensorDescriptor td", 9: "TensorDef t", 10: "GraphDef g", 11: "NamedAttrs na"},
    12: "int64 dt",
}

proto = message_classes(
    "ge.proto",
    {
        "ModelDef": {
            1: "string name",
            2: "uint32 version",
            3: "string custom_version",
            7: "repeated GraphDef graph",
            11: _ATTRS,
        },
        "GraphDef": {
            1: "string name",
            4: "repeated string input",
            5: "repeated string output",
            6: "repeated OpDef op",
            11: _ATTRS,
        },
        "OpDef": {
            1: "string name",
            2: "string type",
            5: "repeated string input",
            10: _ATTRS,
            21: "int64 id",
            33: "repeated TensorDescriptor input_desc",
            34: "repeated TensorDescriptor output_desc",
            35: "repeated string subgraph_name",
        },
        "TensorDescriptor": {
            1: "string name",
            2: "DataType dtype",
            3: "ShapeDef shape",
            4: "string layout",
            5: _ATTRS,
        },
        "ShapeDef": {1: "repeated int64 dim"},
        "TensorDef": {1: "TensorDescriptor desc", 2: "bytes data"},
        "AttrDef": {number: f"oneof value {field}" for number, field in _ONE_OF.items()},
        "ListValue": {number: f"repeated {field}" for number, field in _LISTS.items()}
        | {20: "ListValueType val_type"},
        "ListListInt": {1: "repeated ListInt list_list_i"},
        "ListInt": {1: "repeated int64 list_i"},
        "ListListFloat": {1: "repeated ListFloat list_list_f"},
        "ListFloat": {1: "repeated float list_f"},
        "NamedAttrs": {1: "string name", 2: _ATTRS},
    },
    {
        "DataType": {code: dtype.ge_name for code, dtype in enumerate(DESC_DTYPES)},
        "ListValueType": {
            code: f"VT_LIST_{name}" for code, name in enumerate(["NONE", *LIST_FIELDS.values()])
        },
    },
)

PARENT_INDEX = "_parent_node_index"
PORT_ATTRS = (
    *("_input_name_key", "_input_name_value", "_output_name_key", "_output_name_value"),
    "_opt_input",
)
"""The attributes in which a node names its ports."""


def is_text(path: str) -> bool:
    return path.lower().endswith((".txt", ".pbtxt"))
