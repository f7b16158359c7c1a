"""Source datasets."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np

from msir import log
from msir.common._names import Unsupported, refuse_options
from msir.dataset._pipeline import Columns, Dataset, Row, as_names, as_row, check_count
from msir.dataset._samplers import DistributedSampler, RandomSampler, SequentialSampler
from msir.dataset.config import _Shuffling
from msir.runtime.functions.promotion import as_dtype

__all__ = [
    "Cifar10Dataset",
    "Cifar100Dataset",
    "GeneratorDataset",
    "ImageFolderDataset",
    "MindDataset",
    "MnistDataset",
    "NumpySlicesDataset",
]


class _Replayed:
    """The items of an iterator, kept for every epoch."""

    def __init__(self, iterator: Iterator[Any]) -> None:
        (self._start,) = itertools.tee(iterator, 1)

    def __iter__(self) -> Iterator[Any]:
        return copy.copy(self._start)


def _rereadable(source: Any) -> Any:
    """Built-in iterators are single-use. A user-defined one may restart in `__iter__`."""
    is_pythons = type(source).__module__ in ("builtins", "itertools")
    return _Replayed(source) if isinstance(source, Iterator) and is_pythons else source


def _default_sampler(
    shuffle: bool, num_shards: int | None, shard_id: int | None, num_samples: int | None
) -> Any:
    if num_shards is not None and shard_id is not None:
        return DistributedSampler(num_shards, shard_id, shuffle, num_samples)
    kind = RandomSampler if shuffle else SequentialSampler
    return kind(num_samples=num_samples)


class GeneratorDataset(Dataset):
    """Rows from a sequence, an iterable, or a function that gives an iterable.

    A sequence is shuffled unless `shuffle` is False.
    """

    def __init__(
        self,
        source: Any,
        column_names: Columns = None,
        column_types: Any = None,
        schema: None = None,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        python_multiprocessing: bool = True,
        max_rowsize: int | None = None,
        batch_sampler: None = None,
        collate_fn: None = None,
    ) -> None:
        refuse_options(
            "GeneratorDataset", schema=schema, batch_sampler=batch_sampler, collate_fn=collate_fn
        )
        if not column_names:
            raise ValueError("GeneratorDataset needs column_names")
        if (num_shards is None) != (shard_id is None):
            raise ValueError("num_shards and shard_id go together")
        if sampler is not None and (shuffle, num_shards, num_samples) != (None, None, None):
            raise ValueError("a sampler leaves no choice of shuffle, num_shards or num_samples")
        check_count("num_samples", num_samples or 0, 0)
        is_indexed = hasattr(source, "__getitem__") and isinstance(source, Sized)
        if not is_indexed and (sampler is not None or (num_shards or 1) > 1):
            raise ValueError("a sampler or shards need a source with __getitem__ and __len__")
        if shuffle and not is_indexed:
            log.warning("a source without __getitem__ and __len__ is read in order; use shuffle()")
        if is_indexed and sampler is None:
            sampler = _default_sampler(shuffle is not False, num_shards, shard_id, num_samples)
        self._source, self._sampler = _rereadable(source), _rereadable(sampler)
        self._limit = num_samples or None
        self._types, self._epochs = column_types, itertools.count()
        super().__init__(as_names(column_names), self._read, self._counted)

    def _indices(self, generator: np.random.Generator) -> Any:
        if hasattr(self._sampler, "_indices"):
            return self._sampler._indices(len(self._source), generator)
        return self._sampler

    def _counted(self) -> int:
        if isinstance(self._sampler, RandomSampler):
            return self._sampler._count(len(self._source))
        if self._sampler is not None:
            return sum(1 for _ in self._indices(np.random.default_rng(0)))
        if isinstance(self._source, Sized):
            return min(len(self._source), self._limit or len(self._source))
        return sum(1 for _ in self._read(_Shuffling()))

    def _items(self, shuffling: _Shuffling) -> Any:
        if self._sampler is None:
            return self._source() if callable(self._source) else self._source
        generator = shuffling.next_pass(self)
        is_sharded = isinstance(self._sampler, DistributedSampler) and self._sampler.num_shards > 1
        if is_sharded and shuffling.seed is None:
            # Shards must agree on an order, with or without a seed.
            generator = np.random.default_rng(next(self._epochs))
        return (self._source[int(at)] for at in self._indices(generator))

    def _read(self, shuffling: _Shuffling) -> Iterator[Row]:
        readings = set()
        for item in itertools.islice(self._items(shuffling), self._limit):
            if isinstance(item, list):
                # A list has an item for each column. A longer one can only be a single column's value.
                readings.add(is_spread := len(self._names) > 1 or len(item) == 1)
                if len(readings) > 1:
                    raise ValueError(
                        f"a row that is a list holds one item for each column; give the values of '{self._names[0]}' as arrays"
                    )
                item = tuple(item) if is_spread else item
            row = as_row(self._names, item, "the source")
            for (name, array), wanted in zip(row.items(), self._types or ()):
                if array.dtype != as_dtype(wanted).numpy:
                    raise TypeError(
                        f"the column '{name}' is {array.dtype}, but column_types says {wanted}"
                    )
            yield row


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
        super().__init__(
            _Slices(data.values()),
            column_names or list(data),
            num_samples=num_samples,
            shuffle=shuffle,
            sampler=sampler,
            num_shards=num_shards,
            shard_id=shard_id,
        )


class _FromFiles(Unsupported):
    advice = "read the files in Python, and give them to GeneratorDataset or NumpySlicesDataset"


class Cifar10Dataset(_FromFiles):
    pass


class Cifar100Dataset(_FromFiles):
    pass


class ImageFolderDataset(_FromFiles):
    pass


class MindDataset(_FromFiles):
    pass


class MnistDataset(_FromFiles):
    pass
