"""Grouping rows, padding them and stacking them."""

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msir.dataset._rows import Row, as_column, check_count
from msir.dialects.dtypes import Array
from msir.runtime.tensor import Tensor

__all__ = ["BatchInfo"]

PadInfo = Mapping[str, tuple[Sequence[int | None] | None, Any] | None]
"""For each column, a shape and a fill value. None in the shape means the batch's longest."""


@dataclass(frozen=True)
class BatchInfo:
    """What `per_batch_map` and a callable `batch_size` are told. Both numbers start at 0."""

    _epoch: int
    _batch: int

    def get_batch_num(self) -> int:
        return self._batch

    def get_epoch_num(self) -> int:
        return self._epoch


BatchSize = int | Callable[[BatchInfo], int]


def groups(
    rows: Iterable[Any], batch_size: BatchSize, drop_remainder: bool, epoch: int
) -> Iterator[list[Any]]:
    source = iter(rows)
    for number in itertools.count():
        size = batch_size(BatchInfo(epoch, number)) if callable(batch_size) else batch_size
        check_count("batch_size", size)
        group = list(itertools.islice(source, size))
        if len(group) < (size if drop_remainder else 1):
            return
        yield group


def buckets(
    rows: Iterable[Row],
    length_of: Callable[[Row], int],
    boundaries: Sequence[int],
    sizes: Sequence[int],
    drop_remainder: bool,
) -> Iterator[tuple[int, list[Row]]]:
    """Each group of rows with the number of its bucket, as soon as that is full."""
    waiting: list[list[Row]] = [[] for _ in sizes]
    for row in rows:
        at = bisect.bisect_right(boundaries, length_of(row))
        waiting[at].append(row)
        if len(waiting[at]) == sizes[at]:
            yield at, waiting[at]
            waiting[at] = []
    if not drop_remainder:
        yield from ((at, group) for at, group in enumerate(waiting) if group)


def stack(name: str, values: Sequence[Any]) -> Any:
    if values and isinstance(values[0], dict):
        if any(not isinstance(value, dict) or value.keys() != values[0].keys() for value in values):
            raise ValueError(f"cannot batch the column '{name}', whose dicts have different keys")
        return {key: stack(f"{name}.{key}", [value[key] for value in values]) for key in values[0]}
    arrays = [v.asnumpy() if isinstance(v, Tensor) else np.asarray(v) for v in values]
    if len(shapes := {array.shape for array in arrays}) > 1:
        raise ValueError(
            f"cannot batch the column '{name}', whose rows have the shapes {sorted(shapes)}"
        )
    return np.stack(arrays)


def as_batch(name: str, result: Any) -> Any:
    """A column that a user's function made: a list of rows, or the whole batch."""
    return stack(name, result) if isinstance(result, list | tuple) else as_column(result)


def padded_stack(
    names: Sequence[str], group: list[Row], pad_info: PadInfo | None, longest: int | None = None
) -> Row:
    """An empty `pad_info` pads every column. `longest` replaces each None in a given shape."""
    batch = {}
    for name in names:
        values = [row[name] for row in group]
        if pad_info is not None and (name in pad_info or not pad_info):
            shape, fill = pad_info.get(name) or (None, None)
            if shape is not None:
                shape = [longest if extent is None else extent for extent in shape]
            values = _padded(name, values, shape, fill)
        batch[name] = stack(name, values)
    return batch


def _padded(
    name: str, arrays: list[Array], shape: Sequence[int | None] | None, fill: Any
) -> list[Array]:
    """An array that is longer than `shape` is cut."""
    shape = [None] * arrays[0].ndim if shape is None else shape
    if ranks := {array.ndim for array in arrays} - {len(shape)}:
        raise ValueError(
            f"cannot pad the column '{name}' to {len(shape)} dimension(s); a row has {min(ranks)}"
        )
    extents = [
        max(array.shape[axis] for array in arrays) if extent in (None, -1) else extent
        for axis, extent in enumerate(shape)
    ]
    dtype = np.result_type(*{array.dtype for array in arrays})
    if fill is not None and (dtype.kind in "SU") != isinstance(fill, str | bytes):
        raise TypeError(f"cannot pad the column '{name}' of {dtype} with {fill!r}")
    if isinstance(fill, str | bytes):
        dtype = np.result_type(dtype, np.array(fill).dtype)
    padded = np.zeros((len(arrays), *extents), dtype)
    if fill is not None:
        padded[...] = fill
    for at, array in enumerate(arrays):
        kept = tuple(slice(min(own, extent)) for own, extent in zip(array.shape, padded.shape[1:]))
        padded[at, ...][kept] = array[kept]
    return list(padded)
