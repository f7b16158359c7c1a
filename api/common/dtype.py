"""The element types, under MindSpore's names."""

import builtins
from typing import Any, NoReturn

import numpy as np

from msir.dialects import dtypes as _t
from msir.dialects.diagnostics import unknown_name
from msir.dialects.numpy_dtypes import numpy_dtype
from msir.runtime.tensor import Tensor

__all__ = [
    "TensorType", "Type", "all_types", "bfloat16", "bool", "bool_", "byte", "cdouble", "cfloat",
    "complex128", "complex64", "complex_type", "double", "dtype_to_nptype", "dtype_to_pytype",
    "float", "float16", "float32", "float64", "float_", "float_type", "get_py_obj_dtype", "half",
    "int", "int16", "int32", "int64", "int8", "int_", "int_type", "intc", "intp", "long",
    "number_type", "pytype_to_dtype", "short", "signed_type", "single", "tensor_type",
    "type_size_in_bytes", "ubyte", "uint", "uint16", "uint32", "uint64", "uint8", "uint_type",
    "uintc", "uintp", "ushort",
]  # fmt: skip

Type = _t.DType
bool_ = _t.BOOL
int8, int16, int32, int64 = _t.I8, _t.I16, _t.I32, _t.I64
uint8, uint16, uint32, uint64 = _t.U8, _t.U16, _t.U32, _t.U64
float16, bfloat16, float32, float64 = _t.F16, _t.BF16, _t.F32, _t.F64
half, single, double = float16, float32, float64
complex64, complex128 = _t.C64, _t.C128
byte, short, intc, long, intp = int8, int16, int32, int64, int64
ubyte, ushort, uintc, uintp = uint8, uint16, uint32, uint64
cfloat, cdouble = complex64, complex128
bool, int, float = bool_, int32, float32
int_, uint, float_ = int32, uint32, float32

int_type = (int8, int16, int32, int64)
uint_type = (uint8, uint16, uint32, uint64)
float_type = (float16, float32, float64, bfloat16)
complex_type = (complex64, complex128)
signed_type = int_type + float_type + complex_type
number_type = int_type + uint_type + float_type + complex_type
all_types = (bool_, *number_type)

tensor_type = TensorType = Tensor

_OF_PYTHON = {
    builtins.bool: bool_,
    builtins.int: int64,
    builtins.float: float64,
    complex: complex128,
}


def dtype_to_nptype(type_: Type) -> type:
    return type_.numpy.type


def dtype_to_pytype(type_: Type) -> type:
    return type(np.zeros((), type_.numpy).item())


def pytype_to_dtype(obj: Any) -> Type:
    """From a Python type or a NumPy one."""
    return obj if isinstance(obj, Type) else _OF_PYTHON.get(obj) or _t.from_numpy(numpy_dtype(obj))


def get_py_obj_dtype(obj: Any) -> Type:
    return obj.dtype if isinstance(obj, Tensor) else pytype_to_dtype(type(obj))


def type_size_in_bytes(dtype: Type) -> builtins.int:
    return dtype.numpy.itemsize


def __getattr__(name: str) -> NoReturn:
    raise unknown_name(__name__, name, __all__)
