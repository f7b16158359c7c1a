"""Sparse matrices. Arithmetic works on the stored entries, and is dense only if its result is."""

from __future__ import annotations

from typing import Any, Self

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType, Shape
from msir.runtime.functions import creation, promotion
from msir.runtime.functions.shape import concat, stack
from msir.runtime.tensor import Tensor, control
from msir.runtime.tensor.dispatch import apply


class SparseTensor:
    """Entries at the same place add up."""

    __array_priority__ = 1000

    values: Tensor
    shape: Shape

    def _hold(self, values: Tensor, shape: Any, *indices: Tensor) -> None:
        self.values, self.shape = values, creation.as_shape(shape)
        if not all(isinstance(part, Tensor) for part in (values, *indices)):
            raise TypeError(f"a {type(self).__name__} is made of Tensors")
        if not all(index.dtype.is_integer for index in indices):
            raise TypeError(f"the indices of a {type(self).__name__} must be integers")
        if len(self.shape) != 2 or min(self.shape) < 0 or values.ndim != 1:
            raise ValueError(
                f"needs a shape of rank 2 and values of rank 1, got {self.shape} and {values.shape}"
            )

    def _coordinates(self) -> Tensor:
        raise NotImplementedError

    def _with(self, values: Tensor) -> Self:
        raise NotImplementedError

    def _plus(self, other: Any) -> Self:
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.values.size

    def astype(self, dtype: Any) -> Self:
        return self._with(self.values.astype(dtype))

    def to_dense(self) -> Tensor:
        return self + creation.zeros(self.shape, self.dtype)  # type: ignore[no-any-return]

    def __neg__(self) -> Self:
        return self._with(-self.values)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Tensor):
            dense, values = promotion.promote(other.broadcast_to(self.shape), self.values)
            return apply(ge.TensorScatterAdd, dense, self._coordinates(), values)
        if type(other) is not type(self):
            return NotImplemented
        if other.shape != self.shape:
            raise ValueError(f"cannot add sparse tensors of shapes {self.shape} and {other.shape}")
        return self._plus(other)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def _at_entries(self, dense: Any) -> Any:
        if promotion.weak_dtype(dense):
            return dense
        matrix = promotion.as_tensor(dense).broadcast_to(self.shape)
        return apply(ge.GatherNd, matrix, self._coordinates())

    def __mul__(self, other: Any) -> Self:
        return self._with(self.values * self._at_entries(other))

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Self:
        return self._with(self.values / self._at_entries(other))


def _refuse_parts(whole: str, *parts: Any) -> None:
    if any(part is not None for part in parts):
        raise TypeError(f"give either {whole} or the parts of a sparse tensor, not both")


class COOTensor(SparseTensor):
    """A matrix with `values[n]` at the row and column `indices[n]`."""

    def __init__(
        self,
        indices: Any = None,
        values: Any = None,
        shape: Any = None,
        coo_tensor: COOTensor | None = None,
    ) -> None:
        if coo_tensor is not None:
            _refuse_parts("coo_tensor", indices, values, shape)
            indices, values, shape = coo_tensor.indices, coo_tensor.values, coo_tensor.shape
        self._hold(values, shape, indices)
        if indices.shape != (values.size, 2):
            raise ValueError(f"needs indices of shape {values.size, 2}, got {indices.shape}")
        self.indices: Tensor = indices

    def _coordinates(self) -> Tensor:
        return self.indices

    def _with(self, values: Tensor) -> Self:
        return type(self)(self.indices, values, self.shape)

    def _plus(self, other: Self) -> Self:
        return type(self)(
            concat([self.indices, other.indices]), concat([self.values, other.values]), self.shape
        )

    def __repr__(self) -> str:
        return f"COOTensor(shape={list(self.shape)}, dtype={self.dtype}, indices={self.indices!r}, values={self.values!r})"


class CSRTensor(SparseTensor):
    """A matrix whose row `r` has the entries from `indptr[r]` to `indptr[r + 1]`, in the columns `indices`."""

    def __init__(
        self,
        indptr: Any = None,
        indices: Any = None,
        values: Any = None,
        shape: Any = None,
        csr_tensor: CSRTensor | None = None,
    ) -> None:
        if csr_tensor is not None:
            _refuse_parts("csr_tensor", indptr, indices, values, shape)
            indptr, indices = csr_tensor.indptr, csr_tensor.indices
            values, shape = csr_tensor.values, csr_tensor.shape
        self._hold(values, shape, indptr, indices)
        if (indptr.shape, indices.shape) != ((self.shape[0] + 1,), values.shape):
            raise ValueError(
                f"needs {self.shape[0] + 1} row starts and {values.size} columns, got shapes {indptr.shape} and {indices.shape}"
            )
        self.indptr: Tensor = indptr
        self.indices: Tensor = indices

    def _rows(self) -> Tensor:
        """The row of each entry: how many rows have ended before it."""
        starts = self.indptr.astype(t.I64)
        ordered = (starts[1:] >= starts[:-1]).all() & (starts[0] == 0) & (starts[-1] == self.size)
        control.check(ordered, ValueError, "indptr must rise from 0 to the number of values")
        ends = apply(
            ge.TensorScatterAdd,
            creation.zeros(self.size + 1, t.I64),
            starts[1:, None],
            creation.ones(self.shape[0], t.I64),
        )
        return ends.cumsum()[:-1]

    def _coordinates(self) -> Tensor:
        return stack([self._rows(), self.indices.astype(t.I64)], 1)

    def _with(self, values: Tensor) -> Self:
        return type(self)(self.indptr, self.indices, values, self.shape)

    def _plus(self, other: Self) -> Self:
        """In each row, the entries of `self` and then those of `other`."""
        first = creation.iota(self.size) + other.indptr[self._rows()]
        second = creation.iota(other.size) + self.indptr[other._rows() + 1]
        places = concat([first, second])[:, None]
        joined = (
            concat(pair) for pair in ([self.indices, other.indices], [self.values, other.values])
        )
        indices, values = (apply(ge.TensorScatterUpdate, part, places, part) for part in joined)
        return type(self)(self.indptr + other.indptr, indices, values, self.shape)

    def __repr__(self) -> str:
        parts = f"indptr={self.indptr!r}, indices={self.indices!r}, values={self.values!r}"
        return f"CSRTensor(shape={list(self.shape)}, dtype={self.dtype}, {parts})"
