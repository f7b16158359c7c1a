"""The kinds of attribute that a prototype can declare, as Python values and in IR."""

import math
import operator
import struct
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FloatAttr, IntegerAttr, StringAttr
from xdsl.ir import Attribute
from xdsl.printer import Printer

from msir.dialects.dtypes import DType, from_mlir
from msir.dialects.literals import array_of, dense, dense_text, float_text, shortest
from msir.dialects.symbolic import Dim, resolved
from msir.dialects.symbolic.syntax import ExtentAttr, extent_attribute


class Kind(Enum):
    INT = "Int"
    FLOAT = "Float"
    BOOL = "Bool"
    STRING = "String"
    TYPE = "Type"
    TENSOR = "Tensor"
    LIST_INT = "ListInt"
    LIST_FLOAT = "ListFloat"
    LIST_BOOL = "ListBool"
    LIST_STRING = "ListString"
    LIST_TYPE = "ListType"
    LIST_LIST_INT = "ListListInt"
    LIST_LIST_FLOAT = "ListListFloat"
    LIST_TENSOR = "ListTensor"
    BYTES = "Bytes"
    ASCEND_STRING = "AscendString"
    LIST_ASCEND_STRING = "ListAscendString"
    NAMED_ATTRS = "NamedAttrs"
    LIST_NAMED_ATTRS = "ListNamedAttrs"

    @cached_property
    def is_plain(self) -> bool:
        """Whether values can be hashed, and told apart by their `repr`."""
        return not self.value.endswith(("Tensor", "NamedAttrs"))

    @cached_property
    def item(self) -> "Kind | None":
        if self is Kind.BYTES:
            return Kind.INT
        return Kind(self.value.removeprefix("List")) if self.value.startswith("List") else None

    def normalise(self, value: Any) -> Any:
        """`value` in the canonical form that rules receive. A value of another kind is a TypeError."""
        is_bool = isinstance(value, bool | np.bool_)
        match self:
            case Kind.INT if type(value) is Dim:
                return resolved(value)
            case Kind.INT if not is_bool and isinstance(value, int | np.integer):
                if not -(2**63) <= (number := operator.index(value)) < 2**63:
                    raise TypeError(f"must fit in 64 bits, got {number}")
                return number
            case Kind.FLOAT if not is_bool and isinstance(value, int | float | np.number):
                with np.errstate(over="ignore"):
                    return shortest(np.float32(float(value)))
            case Kind.BOOL if is_bool:
                return bool(value)
            case Kind.STRING | Kind.ASCEND_STRING if isinstance(value, str):
                return value
            case Kind.BYTES if isinstance(value, bytes):
                return tuple(value)
            case Kind.NAMED_ATTRS if isinstance(value, dict):
                return dict(value)
            case Kind.TYPE if isinstance(value, DType):
                return value
            case Kind.TENSOR if isinstance(value, np.ndarray):
                return value
        if self.item and isinstance(value, list | tuple):
            return tuple(map(self.item.normalise, value))
        raise TypeError(f"must be of kind {self.value}, got {value!r}")


def encode(value: Any) -> Attribute:
    match value:
        case bool():
            return IntegerAttr.from_bool(value)
        case int():
            return extent_attribute(value)
        case float():
            return FloatAttr(value, builtin.f32)
        case str():
            return StringAttr(value)
        case DType():
            return value.mlir
        case tuple() | list():
            return ArrayAttr(map(encode, value))
        case dict():
            return DictionaryAttr({name: encode(item) for name, item in value.items()})
    return dense(value)


def decode(attribute: Attribute) -> Any:
    if type(attribute) is builtin.DenseIntOrFPElementsAttr:
        # Constants are the commonest, and each case of a `match` on xDSL's classes is slow.
        return array_of(attribute)
    match attribute:
        case IntegerAttr():
            number = attribute.value.data
            return bool(number) if attribute.type == builtin.i1 else number
        case ExtentAttr():
            return attribute.data.values[0]
        case FloatAttr():
            return attribute.value.data
        case StringAttr():
            return attribute.data
        case ArrayAttr():
            return tuple(map(decode, attribute.data))
        case DictionaryAttr():
            return {name: decode(item) for name, item in attribute.data.items()}
        case builtin.DenseArrayBase():
            return tuple(attribute.iter_values())
    return from_mlir(attribute)


def print_bare(printer: Printer, attribute: Attribute) -> None:
    """Print numbers without their types, which the prototype fixes."""
    match attribute:
        case IntegerAttr() if attribute.type == builtin.i64:
            printer.print_string(str(attribute.value.data))
        case FloatAttr() if math.isfinite(attribute.value.data):
            printer.print_string(float_text(shortest(np.float32(attribute.value.data))))
        case FloatAttr():
            printer.print_string(f"0x{struct.pack('>f', attribute.value.data).hex().upper()} : f32")
        case ArrayAttr():
            with printer.in_square_brackets():
                printer.print_list(attribute.data, lambda item: print_bare(printer, item))
        case builtin.DenseIntOrFPElementsAttr():
            printer.print_string(dense_text(attribute))
        case _:
            printer.print_attribute(attribute)
