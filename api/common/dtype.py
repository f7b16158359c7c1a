"""The element types, under MindSpore's names."""

from msir.dialects import dtypes as _t

__all__ = [
    "Type",
    "bfloat16",
    "bool_",
    "complex64",
    "complex128",
    "double",
    "float16",
    "float32",
    "float64",
    "half",
    "int8",
    "int16",
    "int32",
    "int64",
    "single",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

Type = _t.DType
bool_ = _t.BOOL
int8, int16, int32, int64 = _t.I8, _t.I16, _t.I32, _t.I64
uint8, uint16, uint32, uint64 = _t.U8, _t.U16, _t.U32, _t.U64
float16, bfloat16, float32, float64 = _t.F16, _t.BF16, _t.F32, _t.F64
half, single, double = float16, float32, float64
complex64, complex128 = _t.C64, _t.C128
