"""Sources that take their rows from Python objects."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from msir import log
from msir.dataset._batching import as_batch, padded_stack
from msir.dataset._iteration import Run
from msir.dataset._mappable import MappableDataset
from msir.dataset._pipeline import Dataset
from msir.dataset._rows import Columns, Row, as_names, as_row, as_tuple, by_name
from msir.dataset._samplers import rereadable, select_sampler
from msir.dataset._schema import Schema, as_schema
from msir.dataset._workers import Job, Workers
from msir.dialects.dtypes import Array
from msir.runtime.functions.promotion import as_dtype

__all__ = ["GeneratorDataset", "NumpySlicesDataset", "PaddedDataset"]


class GeneratorDataset(MappableDataset):
    """Rows from a sequence, an iterable, or a function that gives an iterable.

    A sequence is shuffled unless `shuffle` is False. A `batch_sampler` gives lists of indices, and
    `collate_fn` makes a batch from a list of rows for each column.
    """

    def __init__(
        self,
        source: Any,
        column_names: Columns = None,
        column_types: Any = None,
        schema: Schema | str | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        python_multiprocessing: bool = True,
        max_rowsize: int | None = None,
        batch_sampler: Iterable[Iterable[int]] | None = None,
        collate_fn: Callable[..., Any] | None = None,
    ) -> None:
        if schema is not None:
            columns = as_schema(schema).columns
            column_names = [column["name"] for column in columns]
            column_types = [column["type"] for column in columns]
        if not column_names:
            raise ValueError("GeneratorDataset needs column_names or a schema")
        if batch_sampler is None and collate_fn is not None:
            raise ValueError("collate_fn needs a batch_sampler")
        choices = (num_samples, sampler, shuffle, num_shards, shard_id)
        if batch_sampler is not None and any(choice is not None for choice in choices):
            raise ValueError(
                "a batch_sampler leaves no choice of sampler, shuffle, shards or num_samples"
            )
        chosen = select_sampler(*choices)
        self._is_indexed = hasattr(source, "__getitem__") and isinstance(source, Sized)
        if not self._is_indexed:
            if sampler is not None or batch_sampler is not None or (num_shards or 1) > 1:
                raise ValueError("a sampler or shards need a source with __getitem__ and __len__")
            if shuffle:
                log.warning(
                    "a source without __getitem__ and __len__ is read in order; use shuffle()"
                )
        workers = Workers.for_user_code(
            num_parallel_workers, (source, collate_fn), python_multiprocessing
        )
        super().__init__(as_names(column_names), chosen, workers)
        self.source, self.column_names, self.column_types = source, self._names, column_types
        self.source_len = len(source) if isinstance(source, Sized) else -1
        self._source, self._batch_sampler = rereadable(source), rereadable(batch_sampler)
        self._collate = collate_fn
        self._list_readings: set[bool] = set()

    def _is_sampled(self) -> bool:
        return self._is_indexed and self._batch_sampler is None

    def _length(self) -> int:
        return len(self._source)

    def _load(self, index: int) -> Row:
        return self._as_row(self._source[index])

    def _load_batch(self, indices: Iterable[int], at: int) -> Row:
        group = [self._load(int(index)) for index in indices]
        if self._collate is None:
            return padded_stack(self._names, group, None)
        results = self._collate(*([row[name] for row in group] for name in self._names))
        made = by_name(self._names, as_tuple(results), "collate_fn")
        return {name: as_batch(name, result) for name, result in made.items()}

    def _rows(self, run: Run) -> Iterable[Row]:
        if self._batch_sampler is not None:
            return Job(map(list, self._batch_sampler), self._load_batch, self._workers, run)
        if self._is_indexed:
            return super()._rows(run)
        items = self._source() if callable(self._source) else self._source
        return map(self._as_row, itertools.islice(items, self.num_samples or None))

    def _counted(self) -> int:
        if self._is_sampled():
            return super()._counted()
        if (batches := self._batch_sampler) is not None:
            return len(batches) if isinstance(batches, Sized) else sum(1 for _ in batches)
        if isinstance(self._source, Sized):
            return min(len(self._source), self.num_samples or len(self._source))
        return sum(1 for _ in self._rows(Run()))

    def _parts(self, members: list[Array], seed: int, randomize: bool) -> Iterator[Dataset]:
        kind = MappableDataset if self._is_sampled() else Dataset
        return kind._parts(self, members, seed, randomize)

    def use_sampler(self, new_sampler: Any) -> None:
        if not self._is_sampled():
            raise ValueError("a sampler needs __getitem__ and __len__, and no batch_sampler")
        super().use_sampler(new_sampler)

    def is_shuffled(self) -> bool:
        return self._is_sampled() and super().is_shuffled()

    def _as_row(self, item: Any) -> Row:
        if isinstance(item, list):
            # A list has an item for each column. A longer one can only be a single column's value.
            self._list_readings.add(is_spread := len(self._names) > 1 or len(item) == 1)
            if len(self._list_readings) > 1:
                raise ValueError(
                    f"a row that is a list holds one item for each column; give the values of '{self._names[0]}' as arrays"
                )
            item = tuple(item) if is_spread else item
        row = as_row(self._names, item, "the source")
        for (name, value), wanted in zip(row.items(), self.column_types or ()):
            dtype = np.asarray(value).dtype
            is_text = str(wanted).lower() == "string"
            if not (dtype.kind in "SU" if is_text else dtype == as_dtype(wanted).numpy):
                raise TypeError(f"the column '{name}' is {dtype}, but column_types says {wanted}")
        return row


class _Slices:
    def __init__(self, columns: Iterable[Any]) -> None:
        self._columns = [np.asarray(column) for column in columns]
        if len(lengths := {len(column) for column in self._columns}) != 1:
            raise ValueError(f"columns must have one length, got {sorted(lengths)}")

    def __len__(self) -> int:
        return len(self._columns[0])

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return tuple(column[index] for column in self._columns)


class NumpySlicesDataset(GeneratorDataset):
    """Rows along the first axis of an array, or of each array in a tuple or a dict."""

    def __init__(
        self,
        data: Any,
        column_names: Columns = None,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:
        if not isinstance(data, Mapping):
            columns = data if isinstance(data, tuple) else [data]
            data = {f"column_{at}": column for at, column in enumerate(columns)}
        # Slicing is cheaper than handing a row to a worker, so it takes none.
        super().__init__(
            _Slices(data.values()),
            column_names or list(data),
            num_samples=num_samples,
            shuffle=shuffle,
            sampler=sampler,
            num_shards=num_shards,
            shard_id=shard_id,
        )


class PaddedDataset(GeneratorDataset):
    """The given rows in order, to be joined to a dataset so that its shards are equally long."""

    def __init__(self, padded_samples: Sequence[Mapping[str, Any]]) -> None:
        if not padded_samples:
            raise ValueError("PaddedDataset needs at least one row")
        names = list(padded_samples[0])
        rows = [tuple(sample[name] for name in names) for sample in padded_samples]
        super().__init__(rows, names, shuffle=False)
