"""A dataset, and the datasets that can be made from it."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from msir.common._names import refuse_options
from msir.dataset.config import _Shuffling
from msir.dialects.dtypes import Array
from msir.runtime.tensor import Tensor

__all__ = ["Dataset"]

Row = dict[str, Array]
Columns = str | Sequence[str] | None

_WORKER_OPTIONS = ("python_multiprocessing", "max_rowsize", "cache", "offload")


def as_row(names: Sequence[str], values: Any, what: str) -> Row:
    values = values if isinstance(values, tuple) else (values,)
    if len(values) != len(names):
        raise ValueError(f"{what} gave {len(values)} value(s) for the columns {list(names)}")
    return {
        name: value.asnumpy() if isinstance(value, Tensor) else np.array(value)
        for name, value in zip(names, values)
    }


def as_names(columns: Columns) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns or ())


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be an int of at least {least}, got {value!r}")


def _refuse_others(owner: str, options: dict[str, Any]) -> None:
    others = {name: value for name, value in options.items() if name not in _WORKER_OPTIONS}
    refuse_options(owner, **others)


class _Epochs:
    """An iterator that restarts whenever it is exhausted."""

    def __init__(self, start: Callable[[_Shuffling], Iterator[Any]], num_epochs: int) -> None:
        self._start, self._left, self._shuffling = start, num_epochs, _Shuffling()
        self._items: Iterator[Any] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._items is None:
            if self._left == 0:
                raise RuntimeError("this iterator has given all of its num_epochs")
            self._items, self._left = self._start(self._shuffling), self._left - 1
        try:
            return next(self._items)
        except StopIteration:
            self._items = None
            raise


class Dataset:
    """Rows with named columns. Each method gives a new dataset, and reads no row."""

    def __init__(
        self,
        names: Sequence[str],
        rows: Callable[[_Shuffling], Iterable[Row]],
        count: Callable[[], int] | None = None,
        parent: "Dataset | None" = None,
    ) -> None:
        if len(set(names)) < len(names):
            raise ValueError(f"columns need different names, got {list(names)}")
        self._names, self._rows, self._count = list(names), rows, count
        self._size: int | None = None
        self._batch_size: int = 1 if parent is None else parent._batch_size
        self._repeats: int = 1 if parent is None else parent._repeats
        self._is_endless: bool = parent is not None and parent._is_endless

    def _checked(self, columns: Columns) -> list[str]:
        for name in as_names(columns):
            if name not in self._names:
                raise ValueError(f"there is no column '{name}'; there are {self._names}")
        return as_names(columns)

    def _replacing(self, inputs: list[str], outputs: list[str]) -> list[str]:
        if len(inputs) != len(outputs):
            return outputs + [name for name in self._names if name not in inputs]
        return [dict(zip(inputs, outputs)).get(name, name) for name in self._names]

    def map(
        self,
        operations: Any,
        input_columns: Columns = None,
        output_columns: Columns = None,
        num_parallel_workers: int | None = None,
        **kwargs: Any,
    ) -> "Dataset":
        """Pass `input_columns`, by default the first, through one function or several in turn."""
        _refuse_others("map", kwargs)
        inputs = self._checked(input_columns) or self._names[:1]
        outputs = as_names(output_columns) or inputs
        steps = operations if isinstance(operations, list | tuple) else [operations]
        names = self._replacing(inputs, outputs)

        def mapped(row: Row) -> Row:
            values = tuple(row[name] for name in inputs)
            for step in steps:
                result = step(*values)
                values = result if isinstance(result, tuple) else (result,)
            row = row | as_row(outputs, values, "map")
            return {name: row[name] for name in names}

        return Dataset(
            names, lambda shuffling: map(mapped, self._rows(shuffling)), self.__len__, self
        )

    def filter(
        self,
        predicate: Callable[..., Any],
        input_columns: Columns = None,
        num_parallel_workers: int | None = None,
    ) -> "Dataset":
        inputs = self._checked(input_columns) or self._names

        def rows(shuffling: _Shuffling) -> Iterator[Row]:
            return (
                row for row in self._rows(shuffling) if predicate(*(row[name] for name in inputs))
            )

        return Dataset(self._names, rows, parent=self)

    def shuffle(self, buffer_size: int) -> "Dataset":
        """Draw each row at random from the next `buffer_size`."""
        check_count("buffer_size", buffer_size, 2)

        def rows(shuffling: _Shuffling) -> Iterator[Row]:
            source, generator = iter(self._rows(shuffling)), shuffling.next_pass(rows)
            waiting = list(itertools.islice(source, buffer_size))
            while waiting:
                at = int(generator.integers(len(waiting)))
                waiting[at], waiting[-1] = waiting[-1], waiting[at]
                yield waiting.pop()
                waiting += itertools.islice(source, 1)

        return Dataset(self._names, rows, self.__len__, self)

    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        **kwargs: Any,
    ) -> "Dataset":
        """Stack every `batch_size` rows along a new first axis."""
        _refuse_others("batch", kwargs)
        check_count("batch_size", batch_size)
        least = batch_size if drop_remainder else 1

        def stacked(group: list[Row], name: str) -> Array:
            if len(shapes := {row[name].shape for row in group}) > 1:
                raise ValueError(
                    f"cannot batch the column '{name}', whose rows have the shapes {sorted(shapes)}"
                )
            return np.stack([row[name] for row in group])

        def rows(shuffling: _Shuffling) -> Iterator[Row]:
            source = iter(self._rows(shuffling))
            while len(group := list(itertools.islice(source, batch_size))) >= least:
                yield {name: stacked(group, name) for name in self._names}

        def size() -> int:
            return (len(self) + batch_size - least) // batch_size

        batched = Dataset(self._names, rows, size, self)
        batched._batch_size = batch_size
        return batched

    def repeat(self, count: int | None = None) -> "Dataset":
        """The rows `count` times, or for ever. An infinite dataset reports the size of one epoch."""
        times = None if count == -1 else count
        if times is not None:
            check_count("count", times)

        def rows(shuffling: _Shuffling) -> Iterator[Row]:
            for _ in itertools.count() if times is None else range(times):
                source = iter(self._rows(shuffling))
                if (first := next(source, None)) is None:
                    return
                yield from itertools.chain([first], source)

        repeated = Dataset(self._names, rows, lambda: len(self) * (times or 1), self)
        repeated._repeats = times or -1
        repeated._is_endless |= times is None
        return repeated

    def take(self, count: int = -1) -> "Dataset":
        if count == -1:
            return self
        check_count("count", count)
        taken = Dataset(
            self._names,
            lambda shuffling: itertools.islice(self._rows(shuffling), count),
            lambda: count if self._is_endless else min(len(self), count),
            self,
        )
        taken._is_endless = False
        return taken

    def skip(self, count: int) -> "Dataset":
        check_count("count", count, 0)
        return Dataset(
            self._names,
            lambda shuffling: itertools.islice(self._rows(shuffling), count, None),
            lambda: max(len(self) - count, 0),
            self,
        )

    def project(self, columns: Columns) -> "Dataset":
        names = self._checked(columns)
        return Dataset(
            names,
            lambda shuffling: (
                {name: row[name] for name in names} for row in self._rows(shuffling)
            ),
            self.__len__,
            self,
        )

    def rename(self, input_columns: Columns, output_columns: Columns) -> "Dataset":
        if len(as_names(input_columns)) != len(as_names(output_columns)):
            raise ValueError(f"cannot rename the columns {input_columns!r} to {output_columns!r}")
        return self.map([], input_columns, output_columns)

    def concat(self, datasets: "Dataset | Sequence[Dataset]") -> "Dataset":
        parts = [self, *([datasets] if isinstance(datasets, Dataset) else datasets)]
        if any(part._names != self._names for part in parts):
            raise ValueError("concat needs datasets with the same columns")
        joined = Dataset(
            self._names,
            lambda shuffling: (row for part in parts for row in part._rows(shuffling)),
            lambda: sum(map(len, parts)),
            self,
        )
        joined._is_endless = any(part._is_endless for part in parts)
        return joined

    __add__ = concat

    def __len__(self) -> int:
        if self._is_endless and self._count is None:
            raise ValueError("cannot count what a filter keeps of an endless dataset")
        if self._size is None:
            self._size = self._count() if self._count else sum(1 for _ in self._rows(_Shuffling()))
        return self._size

    def get_dataset_size(self) -> int:
        return len(self)

    def get_batch_size(self) -> int:
        return self._batch_size

    def get_repeat_count(self) -> int:
        return self._repeats

    def get_col_names(self) -> list[str]:
        return list(self._names)

    def output_shapes(self) -> list[list[int]]:
        return [list(array.shape) for array in next(iter(self._rows(_Shuffling()))).values()]

    def output_types(self) -> list[np.dtype[Any]]:
        return [array.dtype for array in next(iter(self._rows(_Shuffling()))).values()]

    def reset(self) -> None:
        """Does nothing, because every epoch already starts from the first row."""

    def _converted(self, shuffling: _Shuffling, output_numpy: bool) -> Iterator[dict[str, Any]]:
        for row in self._rows(shuffling):
            yield row if output_numpy else {name: Tensor(array) for name, array in row.items()}

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> Iterator[dict[str, Any]]:
        return _Epochs(lambda shuffling: self._converted(shuffling, output_numpy), num_epochs)

    def create_tuple_iterator(
        self,
        columns: Columns = None,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = False,
    ) -> Iterator[list[Any]]:
        chosen = self if columns is None else self.project(columns)
        return _Epochs(
            lambda shuffling: (
                list(row.values()) for row in chosen._converted(shuffling, output_numpy)
            ),
            num_epochs,
        )

    def __iter__(self) -> Iterator[list[Any]]:
        return self.create_tuple_iterator(num_epochs=1)
