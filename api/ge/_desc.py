"""GE's Shape and TensorDesc, and the enumerations that they use."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterable
from enum import IntEnum
from math import prod
from typing import Self

from msir.dialects import dtypes as t
from msir.dialects.dtypes import UNKNOWN_EXTENT, DType, Spec
from msir.dialects.ge.formats import FORMAT_CODES
from msir.dialects.ge.unknowns import UNKNOWN_RANK as UNKNOWN_RANK
from msir.lowering.importers.ge.errors import GraphError
from msir.lowering.importers.ge.records import UNDEFINED, Desc

_DTYPE_CODES = {name: dtype.code for name, dtype in t.BY_GE_NAME.items()}
_FORMAT_CODES = {f"FORMAT_{name}": code for name, code in FORMAT_CODES.items()}
DataType = IntEnum("DataType", _DTYPE_CODES, module="msir.ge")  # type: ignore[misc]
Format = IntEnum("Format", _FORMAT_CODES, module="msir.ge")  # type: ignore[misc]

UNKNOWN_DIM = UNKNOWN_EXTENT


def as_dtype(value: object) -> DType:
    """Convert a DataType, its code, or one of msir's dtypes."""
    if isinstance(value, DType):
        return value
    if isinstance(value, int) and not isinstance(value, Format | bool) and value in list(DataType):
        return t.from_code(value)
    raise GraphError(f"expected a DataType such as ge.DT_FLOAT, got {value!r}")


def _as_format(value: int) -> Format:
    if isinstance(value, DataType) or value not in list(Format):
        raise GraphError(f"expected a Format such as ge.FORMAT_ND, got {value!r}")
    return Format(value)


class Shape:
    """Extents. -1 is an unknown one, and `[-2]` an unknown rank."""

    def __init__(self, dims: Iterable[int] = ()) -> None:
        try:
            self._dims = tuple(map(operator.index, dims))
        except TypeError:
            raise GraphError(f"a Shape takes a list of integers, got {dims!r}") from None
        if self._dims != UNKNOWN_RANK and min(self._dims, default=0) < UNKNOWN_DIM:
            raise GraphError(
                f"a Shape takes extents of -1 or more, or [-2], got {list(self._dims)}"
            )

    def get_dims(self) -> list[int]:
        return list(self._dims)

    def get_dim(self, index: int) -> int:
        return self._dims[index]

    def get_dim_num(self) -> int:
        return 0 if self._dims == UNKNOWN_RANK else len(self._dims)

    def get_shape_size(self) -> int:
        """The number of elements, or -1 if that is unknown."""
        return UNKNOWN_DIM if min(self._dims, default=0) < 0 else prod(self._dims)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shape) and self._dims == other._dims

    def __hash__(self) -> int:
        return hash(self._dims)

    def __repr__(self) -> str:
        return f"Shape({list(self._dims)})"


class TensorDesc:
    """The shape, the format and the dtype of a tensor. Nodes and Tensors keep a copy of it."""

    def __init__(
        self,
        shape: Shape | Iterable[int] = (),
        format: int = Format["FORMAT_ND"],
        dtype: int | DType = DataType["DT_FLOAT"],
    ) -> None:
        self._ranges: tuple[tuple[int, int], ...] = ()
        self._origin_format = Format["FORMAT_ND"]
        self._origin_shape = Shape()
        self._name = ""
        self._real_dim_count = 0
        self.set_shape(shape).set_format(format).set_data_type(dtype)

    @classmethod
    def _of(cls, record: Desc) -> Self:
        shape, dtype = record.spec
        format = Format[f"FORMAT_{record.layout or 'ND'}"]
        desc = cls(shape, format, t.F32 if dtype is UNDEFINED else dtype)
        desc._states_dtype = dtype is not UNDEFINED
        return desc.set_shape_range(record.ranges)

    def set_shape(self, shape: Shape | Iterable[int]) -> Self:
        self._shape = shape if isinstance(shape, Shape) else Shape(shape)
        return self

    def set_format(self, format: int) -> Self:
        self._format = _as_format(format)
        return self

    def set_origin_format(self, format: int) -> Self:
        """What the axes mean. It stands in for a format of ND, and must agree with any other."""
        self._origin_format = _as_format(format)
        return self

    def set_origin_shape(self, shape: Shape | Iterable[int]) -> Self:
        """It stands in for an empty shape, and must agree with any other."""
        self._origin_shape = shape if isinstance(shape, Shape) else Shape(shape)
        return self

    def set_name(self, name: str) -> Self:
        self._name = name
        return self

    def set_real_dim_cnt(self, count: int) -> Self:
        """GE's rank before it pads a shape for a device. It has no effect."""
        self._real_dim_count = operator.index(count)
        return self

    def set_data_type(self, dtype: int | DType) -> Self:
        self._dtype, self._states_dtype = as_dtype(dtype), True
        return self

    def set_shape_range(self, ranges: Iterable[tuple[int, int]]) -> Self:
        """The least and the greatest size of each axis. A greatest of -1 sets no limit."""
        try:
            pairs = tuple((operator.index(low), operator.index(high)) for low, high in ranges)
        except (TypeError, ValueError):
            raise GraphError(
                f"a shape range is a pair of integers for each axis, got {ranges!r}"
            ) from None
        if any(low < 0 or (high < low and high != UNKNOWN_DIM) for low, high in pairs):
            raise GraphError(
                f"a shape range goes from 0 or more, up to a size or -1; got {list(pairs)}"
            )
        self._ranges = pairs
        return self

    def get_shape_range(self) -> list[tuple[int, int]]:
        return list(self._ranges)

    def get_shape(self) -> Shape:
        return self._shape

    def get_format(self) -> Format:
        return self._format

    def get_origin_format(self) -> Format:
        return self._origin_format

    def get_origin_shape(self) -> Shape:
        return self._origin_shape

    def get_name(self) -> str:
        return self._name

    def get_real_dim_cnt(self) -> int:
        return self._real_dim_count

    def get_data_type(self) -> DataType:
        return DataType(self._dtype.code)

    @property
    def _spec(self) -> Spec:
        return Spec(self._shape._dims or self._origin_shape._dims, self._dtype)

    @property
    def _layout(self) -> str | None:
        """The format as IR spells it. ND says nothing about the axes."""
        names = (
            format.name.removeprefix("FORMAT_") for format in (self._format, self._origin_format)
        )
        return next((name for name in names if name != "ND"), None)

    def _check_origin(self) -> None:
        """The message continues a sentence that begins with the operator's name."""
        if self._origin_format.name not in ("FORMAT_ND", f"FORMAT_{self._layout}"):
            raise ValueError(
                f"has the format {self._layout} but the origin format {self._origin_format.name}; "
                "make them equal, and insert a TransData"
            )
        if self._origin_shape._dims not in ((), self._spec.shape):
            raise ValueError(
                f"has the shape {self._shape} but the origin shape {self._origin_shape}"
            )

    @property
    def _record(self) -> Desc:
        dims, ranges = self._spec.shape, self._ranges
        pairs = zip(dims, ranges)
        fits = len(dims) == len(ranges) and all(
            n < 0 or low <= n <= (n if high < 0 else high) for n, (low, high) in pairs
        )
        if ranges and dims != UNKNOWN_RANK and not fits:
            raise GraphError(f"the shape {list(dims)} does not fit the ranges {list(ranges)}")
        spec = self._spec if self._states_dtype else self._spec.cast(UNDEFINED)
        return Desc(spec, self._layout, ranges)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorDesc) and self._compared() == other._compared()

    def _compared(self) -> tuple[object, ...]:
        return self._spec, self._layout, self._ranges

    def __repr__(self) -> str:
        return str(Desc(self._spec, self._layout, self._ranges))


def copied(desc: TensorDesc) -> TensorDesc:
    if not isinstance(desc, TensorDesc):
        raise GraphError(f"expected a ge.TensorDesc, got {type(desc).__name__}")
    return copy.copy(desc)
