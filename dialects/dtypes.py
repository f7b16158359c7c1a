"""Element types, under their MindSpore, GE, NumPy and MLIR names, and GE's families of them."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import builtin
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, StringAttr, TensorType
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition

from msir.dialects.numpy_dtypes import numpy_dtype
from msir.dialects.symbolic import Dim, env_of, guarding, is_static, resolved
from msir.dialects.symbolic.polynomials import Polynomial
from msir.dialects.symbolic.syntax import DimsAttr, Extents

Array = np.ndarray[tuple[Any, ...], np.dtype[Any]]
Shape = tuple[int, ...]
"""While a graph is compiled, an extent may be a `Dim`."""

UNKNOWN_EXTENT = -1
"""A bare `?`, of which nothing is known yet."""


@irdl_attr_definition
class OpaqueType(ParametrizedAttribute, TypeAttribute):
    """A GE dtype that MLIR has no type for: `!ge.dtype<"DT_QINT8">`."""

    name = "ge.dtype"
    ge_name: StringAttr


@irdl_attr_definition
class StackType(ParametrizedAttribute, TypeAttribute):
    """An immutable stack of tensors, on which a loop saves values for its gradient."""

    name = "ge.stack"
    item: Attribute


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An element type. There is one object for each, so they compare by identity."""

    name: str
    ge_name: str
    code: int
    mlir: Attribute
    storage: str | None = None
    """The name of its NumPy dtype, or None for a dtype that can be verified but not run."""
    kind: str = "opaque"
    item: Spec | None = None
    """For a stack, the type of its items."""

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return from_code, (self.code,)

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.storage is None:
            raise NotImplementedError(f"tensors of {self.ge_name} can be verified but not run")
        return numpy_dtype(self.storage)

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @property
    def is_inexact(self) -> bool:
        return self.kind in ("float", "complex")

    @property
    def bits(self) -> int:
        return self.numpy.itemsize * 8

    @property
    def limits(self) -> tuple[Any, Any]:
        """The identity elements of maximum and of minimum."""
        if self.is_integer:
            return int(np.iinfo(self.numpy).min), int(np.iinfo(self.numpy).max)
        return (False, True) if self is BOOL else (-np.inf, np.inf)


class Spec(NamedTuple):
    """The type of a tensor or of a buffer."""

    shape: Shape
    dtype: DType

    def __str__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype})"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.numpy.itemsize

    def reshaped(self, shape: Sequence[int]) -> Spec:
        return Spec(tuple(shape), self.dtype)

    def cast(self, dtype: DType) -> Spec:
        return Spec(self.shape, dtype)


def _integer(name: str, code: int) -> DType:
    kind = "unsigned" if name.startswith("U") else "signed"
    signedness = builtin.Signedness.UNSIGNED if kind == "unsigned" else builtin.Signedness.SIGNLESS
    mlir = builtin.IntegerType(np.dtype(name.lower()).itemsize * 8, signedness)
    return DType(name, f"DT_{name.upper()}", code, mlir, name.lower(), kind)


def _complex(name: str, code: int, part: builtin.AnyFloat) -> DType:
    mlir = builtin.ComplexType(part)
    return DType(name, f"DT_{name.upper()}", code, mlir, name.lower(), "complex")


def _opaque(name: str, code: int) -> DType:
    return DType(f"DT_{name}", f"DT_{name}", code, OpaqueType(StringAttr(f"DT_{name}")))


BOOL = DType("Bool", "DT_BOOL", 12, builtin.i1, "bool", "bool")
I8, I16, I32, I64 = map(_integer, ("Int8", "Int16", "Int32", "Int64"), (2, 6, 3, 9))
U8, U16, U32, U64 = map(_integer, ("UInt8", "UInt16", "UInt32", "UInt64"), (4, 7, 8, 10))
F16 = DType("Float16", "DT_FLOAT16", 1, builtin.f16, "float16", "float")
BF16 = DType("BFloat16", "DT_BF16", 27, builtin.bf16, "bfloat16", "float")
F32 = DType("Float32", "DT_FLOAT", 0, builtin.f32, "float32", "float")
F64 = DType("Float64", "DT_DOUBLE", 11, builtin.f64, "float64", "float")
C64, C128 = _complex("Complex64", 16, builtin.f32), _complex("Complex128", 17, builtin.f64)
C32, STRING, RESOURCE = map(_opaque, ("COMPLEX32", "STRING", "RESOURCE"), (33, 13, 23))
VARIANT, I4, U1 = map(_opaque, ("VARIANT", "INT4", "UINT1"), (26, 29, 30))
QINT8, QINT16, QINT32 = map(_opaque, ("QINT8", "QINT16", "QINT32"), (18, 19, 20))
QUINT8, QUINT16 = map(_opaque, ("QUINT8", "QUINT16"), (21, 22))

SIGNED = frozenset({I8, I16, I32, I64})
UNSIGNED = frozenset({U8, U16, U32, U64})
INTEGER = SIGNED | UNSIGNED
INDEX = frozenset({I32, I64})
HALF = frozenset({F16, BF16})
FLOAT = HALF | {F32}
FLOATING = frozenset({F16, F32, F64})
ANY_FLOAT = FLOAT | FLOATING
COMPLEX = frozenset({C32, C64, C128})
QUANTIZED = frozenset({QINT8, QINT16, QINT32, QUINT8, QUINT16})
UNARY = ANY_FLOAT | COMPLEX
REAL = ANY_FLOAT | INTEGER
NUMBER = REAL | COMPLEX | {QINT8, QINT32, QUINT8}
BASIC = NUMBER | QUANTIZED
ORDINARY = REAL | COMPLEX | {BOOL}
ALL = BASIC | {BOOL, STRING, RESOURCE}

_RARE_CODES = {
    "DUAL_SUB_INT8": 14,
    "DUAL_SUB_UINT8": 15,
    "STRING_REF": 24,
    "DUAL": 25,
    "UNDEFINED": 28,
    "INT2": 31,
    "UINT2": 32,
    "HIFLOAT8": 34,
    "FLOAT8_E5M2": 35,
    "FLOAT8_E4M3FN": 36,
    "FLOAT8_E8M0": 37,
    "FLOAT6_E3M2": 38,
    "FLOAT6_E2M3": 39,
    "FLOAT4_E2M1": 40,
    "FLOAT4_E1M2": 41,
    "HIFLOAT4": 42,
}
EVERY_DTYPE = ALL | {VARIANT, I4, U1, *map(_opaque, _RARE_CODES, _RARE_CODES.values())}
BY_GE_NAME = {dtype.ge_name: dtype for dtype in sorted(EVERY_DTYPE, key=lambda dtype: dtype.code)}
_BY_CODE = {dtype.code: dtype for dtype in EVERY_DTYPE}
_BY_MLIR = {dtype.mlir: dtype for dtype in EVERY_DTYPE}
_BY_NUMPY = {dtype.numpy: dtype for dtype in EVERY_DTYPE - {BF16} if dtype.storage is not None}


def stack_of(item: Spec) -> DType:
    """At run time a stack is a handle, so it is stored as an integer."""
    return _stack_of(StackType(tensor_type(item)))


@cache
def _stack_of(type: StackType) -> DType:
    item = spec_of(type.item)
    with guarding(None):
        return DType(f"Stack[{item}]", "stack", -1, type, "int64", "stack", item)


def from_code(code: int) -> DType:
    if code not in _BY_CODE:
        raise ValueError(f"{code} is not the code of a DataType")
    return _BY_CODE[code]


def from_numpy(dtype: np.dtype[Any]) -> DType:
    if dtype in _BY_NUMPY:
        return _BY_NUMPY[dtype]
    if dtype.name == BF16.storage and dtype == BF16.numpy:
        return BF16
    raise TypeError(f"a Tensor cannot hold elements of NumPy type {dtype}")


def from_mlir(element: Attribute) -> DType:
    if isinstance(element, StackType):
        return _stack_of(element)
    if element not in _BY_MLIR:
        raise TypeError(f"{element} is not an element type of GE")
    return _BY_MLIR[element]


def tensor_type(spec: Spec) -> TensorType:
    type: TensorType = _shaped(TensorType, spec.shape, spec.dtype)
    return type


def buffer_type(spec: Spec) -> MemRefType:
    type: MemRefType = _shaped(MemRefType, spec.shape, I64 if spec.dtype.item else spec.dtype)
    return type


def _shaped(kind: Any, shape: Shape, dtype: DType) -> Any:
    if is_static(shape) or is_static(shape := tuple(map(resolved, shape))):
        return _without_symbols(kind, shape, dtype)
    forms = tuple([n.polynomial if type(n) is Dim else n for n in shape])
    return _with_symbols(kind, forms, env_of(shape), dtype)


@lru_cache(maxsize=1024)
def _with_symbols(kind: Any, forms: tuple[Any, ...], env: Any, dtype: DType) -> Any:
    """The key has the polynomial of each Dim, since hashing the Dim could specialise it."""
    shape = [Dim(n, env) if type(n) is Polynomial else n for n in forms]
    extents = [DYNAMIC_INDEX if type(n) is Dim else n for n in shape]
    dims = DimsAttr(Extents([n for n in shape if type(n) is Dim]))
    return kind(dtype.mlir, extents, **{"encoding" if kind is TensorType else "memory_space": dims})


@lru_cache(maxsize=16384)
def _without_symbols(kind: Any, shape: Shape, dtype: DType) -> Any:
    return kind(dtype.mlir, [DYNAMIC_INDEX if n == UNKNOWN_EXTENT else n for n in shape])


def _shape_of(type: TensorType | MemRefType) -> Shape:
    shape, dims = (
        type.get_shape(),
        type.encoding if isinstance(type, TensorType) else type.memory_space,
    )
    if not isinstance(dims, DimsAttr):
        return tuple(UNKNOWN_EXTENT if n == DYNAMIC_INDEX else n for n in shape)
    if len(dims.data.values) != shape.count(DYNAMIC_INDEX):
        raise TypeError(f"{type} needs one entry of #ge.dims for each '?'")
    given = iter(dims.data.values)
    return tuple(next(given) if n == DYNAMIC_INDEX else n for n in shape)


_SPECS: dict[int, Spec] = {}
"""The Spec of each live type, by `id`, since hashing an attribute costs more than decoding it."""


def spec_of(type: Attribute) -> Spec:
    """The shape and dtype of a ranked tensor or memref type."""
    spec = _SPECS.get(id(type))
    if spec is None:
        if not isinstance(type, TensorType | MemRefType):
            raise TypeError(f"expected a ranked tensor or memref, got {type}")
        spec = _SPECS[id(type)] = Spec(_shape_of(type), from_mlir(type.element_type))
        # The entry must go before another object can get this id.
        weakref.finalize(type, _SPECS.pop, id(type), None)
    return spec


def spec_of_array(array: Array) -> Spec:
    return shared_spec(array.shape, array.dtype)


@lru_cache(maxsize=1024)
def shared_spec(shape: Shape, dtype: np.dtype[Any]) -> Spec:
    """Specs are interned, which makes them faster to create and to compare."""
    return Spec(shape, from_numpy(dtype))


def is_widening(source: DType, target: DType) -> bool:
    """Whether a cast takes 8 or 16 bits to Float32 or Int32, which then hold every value."""
    if source in HALF:
        return target is F32
    return source in (I8, U8, I16, U16) and target in (F32, I32)
