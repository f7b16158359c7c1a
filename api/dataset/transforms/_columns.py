"""Transforms of a column of any kind."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from msir.dataset.transforms._base import Transform, check_int, check_probability
from msir.dialects import dtypes
from msir.dialects.dtypes import Array
from msir.runtime.functions.promotion import as_dtype

__all__ = [
    "Concatenate",
    "Duplicate",
    "Fill",
    "Mask",
    "OneHot",
    "PadEnd",
    "Relational",
    "Slice",
    "TypeCast",
    "Unique",
]


class Relational(IntEnum):
    EQ = 0
    NE = 1
    GT = 2
    GE = 3
    LT = 4
    LE = 5


def _is_text(array: Array) -> bool:
    return array.dtype.kind in "SU"


def _element(value: Any, like: Array, name: str) -> Array:
    """`value` in the dtype of `like`. Strings keep their own length."""
    element = np.asarray(value)
    if _is_text(element) != _is_text(like):
        raise TypeError(f"{name} {value!r} does not fit a column of dtype {like.dtype}")
    return element.astype(like.dtype.kind if _is_text(like) else like.dtype)


def _vector(data: Any, owner: Transform) -> Array:
    array = np.asarray(data)
    if array.ndim != 1:
        raise ValueError(f"{type(owner).__name__} needs a 1-D array, got shape {array.shape}")
    return array


@dataclass(eq=False)
class TypeCast(Transform):
    data_type: Any

    def __post_init__(self) -> None:
        dtype = as_dtype(self.data_type)
        self._dtype = np.dtype(str) if dtype is dtypes.STRING else dtype.numpy

    def __call__(self, data: Any) -> Array:
        return np.asarray(data).astype(self._dtype)


@dataclass(eq=False)
class OneHot(Transform):
    num_classes: int
    smoothing_rate: float = 0.0

    def __post_init__(self) -> None:
        check_int("num_classes", self.num_classes)
        check_probability("smoothing_rate", self.smoothing_rate)

    def __call__(self, label: Any) -> Array:
        labels = np.asarray(label)
        if labels.dtype.kind not in "iu":
            raise TypeError(f"OneHot needs integer labels, got dtype {labels.dtype}")
        labels = labels.squeeze()
        if labels.ndim > 1:
            raise ValueError(f"OneHot needs a scalar or a vector, got shape {np.shape(label)}")
        if labels.size and not 0 <= labels.min() <= labels.max() < self.num_classes:
            raise ValueError(f"the label {label} is out of range for {self.num_classes} classes")
        hot = labels[..., None] == np.arange(self.num_classes)
        if self.smoothing_rate:
            return np.asarray(
                hot * (1 - self.smoothing_rate) + self.smoothing_rate / self.num_classes
            )
        return np.asarray(hot, labels.dtype)


class Duplicate(Transform):
    def __call__(self, data: Any) -> tuple[Array, Array]:
        return np.asarray(data), np.array(data)


@dataclass(eq=False)
class Fill(Transform):
    fill_value: Any

    def __call__(self, data: Any) -> Array:
        array = np.asarray(data)
        return np.full(array.shape, _element(self.fill_value, array, "fill_value"))


@dataclass(eq=False)
class Mask(Transform):
    """Compares each element with `constant`."""

    operator: Relational
    constant: Any
    dtype: Any = dtypes.BOOL

    def __call__(self, data: Any) -> Array:
        array = np.asarray(data)
        compare = getattr(operator, Relational(self.operator).name.lower())
        mask = compare(array, _element(self.constant, array, "constant"))
        return np.asarray(mask, as_dtype(self.dtype).numpy)


@dataclass(eq=False)
class PadEnd(Transform):
    """Pads or cuts the end of each axis. An extent of None leaves its axis as it is."""

    pad_shape: Sequence[int | None]
    pad_value: Any = None

    def __call__(self, data: Any) -> Array:
        array = np.asarray(data)
        if array.ndim != len(self.pad_shape):
            raise ValueError(f"cannot pad an array of shape {array.shape} to {self.pad_shape}")
        shape = [old if new in (None, -1) else new for old, new in zip(array.shape, self.pad_shape)]
        filler = np.zeros((), array.dtype)
        if self.pad_value is not None:
            filler = _element(self.pad_value, array, "pad_value")
        padded = np.full(shape, filler, np.result_type(array, filler))
        common = tuple(slice(min(extents)) for extents in zip(array.shape, shape))
        padded[common] = array[common]
        return padded


@dataclass(eq=False)
class Concatenate(Transform):
    """Joins 1-D columns into one, between `prepend` and `append`."""

    axis: int = 0
    prepend: Array | None = None
    append: Array | None = None

    def __post_init__(self) -> None:
        check_int("axis", self.axis, -1, 0)

    def __call__(self, *columns: Any) -> Array:
        given = (self.prepend, *columns, self.append)
        parts = [_vector(part, self) for part in given if part is not None]
        if len({part.dtype.kind if _is_text(part) else part.dtype for part in parts}) > 1:
            names = ", ".join(str(part.dtype) for part in parts)
            raise TypeError(f"Concatenate needs arrays of one dtype, got {names}")
        return np.concatenate(parts)


class Slice(Transform):
    """Indexes each axis on its own, and keeps the rank. None and `...` take a whole axis."""

    def __init__(self, *slices: Any) -> None:
        self.slices = slices

    def __call__(self, data: Any) -> Array:
        array = np.asarray(data)
        if len(self.slices) > array.ndim:
            raise ValueError(f"{len(self.slices)} slices do not fit the shape {array.shape}")
        for axis, index in enumerate(self.slices):
            if index is not None and index is not Ellipsis:
                array = array.take(np.atleast_1d(np.arange(array.shape[axis])[index]), axis)
        return array


class Unique(Transform):
    """Gives the distinct values in order of appearance, each element's index, and the counts."""

    def __call__(self, data: Any) -> tuple[Array, Array, Array]:
        array = np.asarray(data)
        values, first, inverse, counts = np.unique(array, True, True, True)
        order = np.argsort(first)
        indices = np.argsort(order)[inverse].ravel()
        return values[order], indices.astype(np.int32), counts[order].astype(np.int32)
