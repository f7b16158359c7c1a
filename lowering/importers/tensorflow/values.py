"""TensorFlow's element types, shapes, tensors and attributes, as ours."""

from math import prod
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Array, DType
from msir.lowering.importers.core.files import LARGEST_MESSAGE
from msir.lowering.importers.core.rules import Ints
from msir.lowering.importers.tensorflow.schema import REFERENCE, TYPE_NAMES

DTYPES: dict[str, DType] = {
    "bool": t.BOOL,
    "half": t.F16,
    "bfloat16": t.BF16,
    "float": t.F32,
    "double": t.F64,
    "int8": t.I8,
    "int16": t.I16,
    "int32": t.I32,
    "int64": t.I64,
    "uint8": t.U8,
    "uint16": t.U16,
    "uint32": t.U32,
    "uint64": t.U64,
}
DTYPES |= {f"q{name}": DTYPES[name] for name in ("int8", "uint8", "int16", "uint16", "int32")}

_FIELDS = {
    t.BOOL: "bool_val",
    t.F16: "half_val",
    t.BF16: "half_val",
    t.F32: "float_val",
    t.F64: "double_val",
    t.I64: "int64_val",
    t.U32: "uint32_val",
    t.U64: "uint64_val",
}


def type_name(code: int) -> str:
    return TYPE_NAMES.get(code % REFERENCE, f"type {code}")


def shape_of(shape: Any) -> Ints | None:
    """None is an unknown rank, and -1 an unknown extent."""
    return None if shape.unknown_rank else tuple(dim.size for dim in shape.dim)


def array_of(tensor: Any, name: str) -> Array:
    """A list of values that is too short goes on with its last one, or with zeros if it is empty."""
    label, kind = f"the constant '{name}'", type_name(tensor.dtype)
    shape, data = shape_of(tensor.tensor_shape), tensor.tensor_content
    if kind not in DTYPES or shape is None or min(shape, default=0) < 0:
        raise ValueError(f"{label} is corrupt: it has the type {kind} and the shape {shape}")
    dtype, count = DTYPES[kind], prod(shape)
    if (size := count * dtype.numpy.itemsize) > LARGEST_MESSAGE:
        raise ValueError(f"{label} has {size:,} bytes, and the limit is 2 GiB")
    listed = getattr(tensor, _FIELDS.get(dtype, "int_val"))
    if len(data) not in (0, size) or len(listed) > count:
        raise ValueError(f"{label} is corrupt: its data do not fit the shape {list(shape)}")
    if data:
        return np.frombuffer(data, dtype.numpy).reshape(shape).copy()
    if dtype in t.HALF:
        values = np.array(listed).astype(np.uint16).view(dtype.numpy)
    else:
        values = np.array(listed, np.int32 if dtype not in _FIELDS else dtype.numpy)
    array = np.zeros(count, dtype.numpy)
    if len(values):
        array[: len(values)], array[len(values) :] = values, values[-1]
    return array.reshape(shape)


def attribute_value(attribute: Any) -> Any:
    """A type that no Tensor has comes as its name."""
    kind = attribute.WhichOneof("value")
    if kind != "list":
        return kind and _converted(kind, getattr(attribute, kind))
    fields = attribute.list.ListFields()
    return tuple(_converted(field.name, item) for field, items in fields for item in items)


def _converted(kind: str, value: Any) -> Any:
    match kind:
        case "s":
            return value.decode(errors="replace")
        case "type":
            return DTYPES.get(type_name(value), type_name(value))
        case "shape":
            return shape_of(value)
        case "func":
            return value.name
        case "placeholder":
            raise NotImplementedError(
                f"a function with the open attribute '{value}' is not supported"
            )
    return value
