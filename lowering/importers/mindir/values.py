"""MindIR's tensors and attributes as arrays and Python values."""

from dataclasses import dataclass
from enum import Enum, auto
from math import prod
from typing import Any

import numpy as np

from msir.dialects.dtypes import Array, DType
from msir.lowering.importers.core.files import FilePath, path_beside, read_range
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.mindir.schema import DTYPES, Kind

_INTEGERS = (2, 3, 4, 5, 6, 7, 12, 13)


class Token(Enum):
    MONAD = auto()
    """It orders a program's effects, which the order of the nodes in a file does too."""
    NOT_COMPUTED = auto()
    """It stands for a result that only MindSpore's gradient of a primitive reads."""


@dataclass(frozen=True)
class Opaque:
    """A value of a kind that msir does not read. Many attributes are of no concern to a rule."""

    kind: int


def dtype_of(tensor: Any, what: str) -> DType:
    if tensor.data_type not in DTYPES:
        raise unsupported(f"the data type {tensor.data_type} of {what}")
    return DTYPES[tensor.data_type]


def array_of(tensor: Any, model: FilePath, what: str) -> Array:
    """`model` is the file that holds `tensor`, and `what` names it in errors."""
    if tensor.compression_type or tensor.quant_params:
        raise unsupported(f"{what}, which MindSpore Lite has compressed or quantised,")
    dtype, shape = dtype_of(tensor, what), tuple(tensor.dims)
    if tensor.HasField("external_data"):
        place = tensor.external_data
        path = path_beside(model, place.location, what)
        data = read_range(path, place.offset, place.length, what)
    else:
        data = np.frombuffer(tensor.raw_data, np.uint8)
    if min(shape, default=0) < 0 or data.size != prod(shape) * np.dtype(dtype.numpy).itemsize:
        raise ValueError(f"{what} is {dtype}{list(shape)}, but has {data.size:,} bytes")
    return data.view(dtype.numpy).reshape(shape)


def value_of(attribute: Any, model: FilePath, what: str) -> Any:
    """A scalar is in a repeated field if it is the item of a sequence."""
    match attribute.type:
        case Kind.TUPLE | Kind.LIST:
            items = [value_of(item, model, what) for item in attribute.values]
            return items if attribute.type == Kind.LIST else tuple(items)
        case Kind.TENSORS if attribute.tensors:
            tensor = attribute.tensors[0]
            if tensor.HasField("raw_data") or tensor.HasField("external_data"):
                return array_of(tensor, model, what)
            return DTYPES.get(tensor.data_type, Opaque(attribute.type))
        case Kind.BOOL:
            return bool([*attribute.ints, attribute.i][0])
        case kind if kind in _INTEGERS:
            return [*attribute.ints, attribute.i][0]
        case Kind.FLOAT:
            return [*attribute.floats, attribute.f][0]
        case Kind.DOUBLE:
            return [*attribute.doubles, attribute.d][0]
        case Kind.STRING:
            return [*attribute.strings, attribute.s][0].decode(errors="replace")
        case Kind.UMONAD | Kind.IOMONAD:
            return Token.MONAD
        case Kind.NONE:
            return None
    return Opaque(attribute.type)
