"""ONNX's element types and tensor types, as ours."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Array, DType, Spec
from msir.dialects.symbolic import depends_on_data, polynomial_of, resolved
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.onnx.small_types import SMALL_TYPES, unpacked

_CODES: dict[DType, int] = {
    dtype: helper.np_dtype_to_tensor_dtype(dtype.numpy) for dtype in t.REAL - {t.BF16} | {t.BOOL}
} | {t.BF16: onnx.TensorProto.BFLOAT16}
_DTYPES: dict[int, DType] = {code: dtype for dtype, code in _CODES.items()}


def dtype_of(code: int) -> DType:
    """For a type that no Tensor has, see `holder_of`."""
    if code not in _DTYPES:
        names = {number: name for name, number in onnx.TensorProto.DataType.items()}
        raise unsupported(f"the element type {names.get(code, code)}")
    return _DTYPES[code]


def holder_of(code: int) -> DType:
    return SMALL_TYPES[code].holder if code in SMALL_TYPES else dtype_of(code)


def code_of(dtype: DType) -> int:
    if dtype not in _CODES:
        raise unsupported(f"exporting the dtype {dtype}")
    return _CODES[dtype]


def array_of(tensor: onnx.TensorProto) -> Array:
    try:
        return _array_of(tensor)
    except ValueError as error:
        raise ValueError(f"the data of the tensor '{tensor.name}' is corrupt: {error}") from None


def _array_of(tensor: onnx.TensorProto) -> Array:
    if kind := SMALL_TYPES.get(tensor.data_type):
        data = np.frombuffer(tensor.raw_data or bytes(n & 255 for n in tensor.int32_data), np.uint8)
        return unpacked(kind, data, tuple(tensor.dims))
    dtype = dtype_of(tensor.data_type)
    if dtype is t.BF16:
        # Releases of onnx differ in the NumPy dtype for bfloat16. It is stored as its bits.
        bits = onnx.TensorProto()
        bits.CopyFrom(tensor)
        bits.data_type = onnx.TensorProto.UINT16
        return _array_of(bits).view(dtype.numpy)
    return numpy_helper.to_array(tensor).astype(dtype.numpy, copy=False)


def proto_of(array: Array, name: str) -> onnx.TensorProto:
    if array.dtype != t.BF16.numpy:
        return numpy_helper.from_array(array, name)
    tensor = numpy_helper.from_array(array.view(t.U16.numpy), name)
    tensor.data_type = onnx.TensorProto.BFLOAT16
    return tensor


def type_of(spec: Spec) -> onnx.TypeProto:
    """An extent from data gets no name, since it may differ each time that it is computed."""
    shape = [
        n if type(n) is int else None if depends_on_data(n) else polynomial_of(n).text()
        for n in map(resolved, spec.shape)
    ]
    return helper.make_tensor_type_proto(code_of(spec.dtype), shape)
