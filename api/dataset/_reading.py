"""Reading a dataset: its size, its columns and its iterators."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from msir.common._names import refuse_options
from msir.dataset._iteration import Epochs, Run
from msir.dataset._rows import Columns, Row, as_names, as_tensors

Rows = Callable[[Run], Iterable[Row]]

_HIDDEN = "_meta-"
"""Iterators leave out a column whose name starts with this, until it is renamed."""


class RowStream:
    """The part of `Dataset` that makes no other dataset."""

    def __init__(
        self,
        names: Sequence[str] | None = None,
        rows: Callable[[], Iterable[Row]] | None = None,
        count: Callable[[], int] | None = None,
        parent: "RowStream | None" = None,
        *,
        children: "RowStream | Sequence[RowStream] | None" = None,
        num_parallel_workers: int | None = None,
        cache: None = None,
    ) -> None:
        refuse_options("Dataset", cache=cache)
        self._names = list(names or ())
        if not all(isinstance(name, str) for name in self._names):
            raise TypeError("Dataset takes column names first; pass 'children' by keyword")
        if children is None:
            children = parent
        _check_names(self._names)
        self.children: Sequence[RowStream] = (
            [children] if isinstance(children, RowStream) else list(children or ())
        )
        self.num_parallel_workers: int | None = num_parallel_workers
        self.dataset_size: int | None = None
        self._read: Rows | None = None if rows is None else lambda run: rows()
        self._count = count
        self._batch_size: int = 1 if parent is None else parent._batch_size
        self._repeats: int = 1 if parent is None else parent._repeats
        self._is_endless: bool = parent is not None and parent._is_endless
        self._calls_user_code = False

    def _rows(self, run: Run) -> Iterable[Row]:
        if self._read is None:
            raise TypeError(f"{type(self).__name__} has no rows; give it to GeneratorDataset")
        return self._read(run)

    def _counted(self) -> int:
        if self._is_endless and self._count is None:
            raise ValueError("cannot count what a filter keeps of an endless dataset")
        return self._count() if self._count else sum(1 for _ in self._rows(Run()))

    def _stages(self) -> Iterator["RowStream"]:
        yield self
        for child in self.children:
            yield from child._stages()

    def _checked(self, columns: Columns) -> list[str]:
        for name in as_names(columns):
            if name not in self._names:
                raise ValueError(f"there is no column '{name}'; there are {self._names}")
        return as_names(columns)

    def _chosen(self, columns: Columns) -> list[str]:
        if not (names := self._checked(columns)):
            raise ValueError("project needs at least one column")
        _check_names(names)
        return names

    def _replacing(self, inputs: list[str], outputs: list[str]) -> list[str]:
        if len(inputs) != len(outputs):
            return outputs + [name for name in self._names if name not in inputs]
        return [dict(zip(inputs, outputs)).get(name, name) for name in self._names]

    def __len__(self) -> int:
        if self.dataset_size is None:
            self.dataset_size = self._counted()
        return self.dataset_size

    def get_dataset_size(self) -> int:
        return len(self)

    def get_batch_size(self) -> int:
        return self._batch_size

    def get_repeat_count(self) -> int:
        return self._repeats

    def get_col_names(self) -> list[str]:
        return list(self._names)

    def num_classes(self) -> int | None:
        """The number of classes, if the source names them."""
        return len(self.get_class_indexing()) or None

    def get_class_indexing(self) -> dict[str, Any]:
        return self.children[0].get_class_indexing() if self.children else {}

    def is_shuffled(self) -> bool:
        return any(child.is_shuffled() for child in self.children)

    def is_sharded(self) -> bool:
        return any(child.is_sharded() for child in self.children)

    def _first_row(self) -> list[Any]:
        for row in self._rows(Run(has_workers=False)):
            return [row[name] for name in _visible(self._names)]
        raise ValueError("the dataset has no rows")

    def output_shapes(self, estimate: bool = False) -> list[list[Any]]:
        """The shapes of the first row. With `estimate`, an extent that varies among rows is None."""
        if not estimate:
            return list(map(_shape, self._first_row()))
        rows = itertools.islice(self.create_tuple_iterator(None, 1, output_numpy=True), len(self))
        shapes = {tuple(tuple(_shape(value)) for value in row) for row in rows}
        columns = [set(column) for column in zip(*shapes)]
        if any(len(set(map(len, column))) > 1 for column in columns):
            raise ValueError("cannot estimate the shape of a column whose rank varies")
        return [
            [axis[0] if len(set(axis)) == 1 else None for axis in zip(*column)]
            for column in columns
        ]

    def output_types(self) -> list[np.dtype[Any]]:
        dtypes = [np.asarray(value).dtype for value in self._first_row()]
        return [np.dtype(dtype.kind) if dtype.kind in "SU" else dtype for dtype in dtypes]

    def reset(self) -> None:
        """Does nothing, because every epoch already starts from the first row."""

    def save(self, file_name: str, num_files: int = 1, file_type: str = "mindrecord") -> None:
        """Write the rows as files that `MindDataset` reads."""
        from msir.dataset._saving import save

        if file_type != "mindrecord" or self._is_endless:
            raise ValueError("save needs a finite dataset and the file_type 'mindrecord'")
        save(self.create_dict_iterator(1, output_numpy=True), file_name, num_files)

    def _iterator(
        self, form: Callable[[Row], Any], columns: Columns, num_epochs: int, output_numpy: bool
    ) -> Iterator[Any]:
        names = _visible(self._names if columns is None else self._chosen(columns))

        def items(run: Run) -> Iterator[Any]:
            for row in self._rows(run):
                yield form({n: row[n] if output_numpy else as_tensors(row[n]) for n in names})

        return Epochs(items, num_epochs, names)

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> Iterator[dict[str, Any]]:
        return self._iterator(dict, None, num_epochs, output_numpy)

    def create_tuple_iterator(
        self,
        columns: Columns = None,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = False,
    ) -> Iterator[list[Any]]:
        return self._iterator(lambda row: list(row.values()), columns, num_epochs, output_numpy)

    def __iter__(self) -> Iterator[list[Any]]:
        return self.create_tuple_iterator(num_epochs=1)


def _shape(value: Any) -> list[int]:
    return [0] if isinstance(value, dict) else list(value.shape)


def _visible(names: Sequence[str]) -> list[str]:
    return [name for name in names if not name.startswith(_HIDDEN)]


def _check_names(names: list[str]) -> None:
    if len(set(names)) < len(names) or "" in names:
        raise ValueError(f"columns need different names, none empty, got {names}")
