"""MindRecord files as a source."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from msir.dataset._mappable import MappableDataset
from msir.dataset._readers._files import PathLike
from msir.dataset._rows import ORIGIN, Row, check_count
from msir.dataset._samplers import (
    DistributedSampler,
    RandomSampler,
    Shuffle,
    select_sampler,
    shuffle_mode,
)
from msir.dataset._workers import Workers
from msir.dialects.dtypes import Array
from msir.mindrecord._fields import Field
from msir.mindrecord._reader import Records

__all__ = ["MindDataset"]


def _as_array(field: Field, value: Any) -> Array:
    if field.type == "bytes":
        return np.array([value], "S")
    return np.array(value, "U" if field.type == "string" else field.type)


class MindDataset(MappableDataset):
    """Rows of MindRecord files. One path stands for all the files written with it; a list does not.

    `num_padded` copies of `padded_sample` follow the rows, so that shards are equally long.
    """

    def __init__(
        self,
        dataset_files: PathLike | Sequence[PathLike],
        columns_list: Sequence[str] | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        sampler: Any = None,
        padded_sample: Mapping[str, Any] | None = None,
        num_padded: int | None = None,
        num_samples: int | None = None,
        cache: None = None,
    ) -> None:
        self._records = Records(dataset_files, columns_list)
        chosen = select_sampler(num_samples, sampler, shuffle, num_shards, shard_id)
        super().__init__(self._records.columns, chosen, Workers.for_builtin(num_parallel_workers))
        self.dataset_files, self.columns_list = dataset_files, columns_list
        self._padded_sample, self._num_padded = padded_sample or {}, num_padded or 0
        check_count("num_padded", self._num_padded, 0)
        if self._num_padded and (missing := set(self._names) - set(self._padded_sample)):
            raise ValueError(f"padded_sample lacks the columns {sorted(missing)}")
        if self._num_padded and self._length() % (self.num_shards or 1):
            raise ValueError(
                f"{self._length()} rows with padding do not fill {self.num_shards} shards evenly"
            )

    def _length(self) -> int:
        return len(self._records) + self._num_padded

    def _load(self, index: int) -> Row:
        is_padding = len(self._records) <= index < self._length()
        record = self._padded_sample if is_padding else self._records[index]
        fields = self._records.fields
        row: Row = {name: _as_array(fields[name], record[name]) for name in self._names}
        return row if is_padding else row | {ORIGIN: self._records.place(index)}

    def _labels(self, column: str) -> Sequence[Any]:
        if column not in self._records.fields:
            raise ValueError(f"the class_column '{column}' is not in {self.dataset_files}")
        return [self._records.read(at, [column])[column] for at in range(len(self._records))]

    def _own_shuffle(self) -> Shuffle | None:
        """The sampler's mode, if it must know where files end or where the padding starts."""
        sampler = self.sampler
        if self._members is not None or sampler.child_sampler or not sampler.is_shuffled():
            return None
        if isinstance(sampler, RandomSampler) and not sampler.replacement:
            mode, is_padded = shuffle_mode(sampler.shuffle), False
        elif isinstance(sampler, DistributedSampler) and sampler.offset < 0:
            mode, is_padded = shuffle_mode(sampler.shuffle), self._num_padded > 0
        else:
            return None
        return mode if is_padded or mode in (Shuffle.FILES, Shuffle.INFILE) else None

    def _indices(self, generator: np.random.Generator) -> Iterator[int]:
        if (mode := self._own_shuffle()) is None:
            return super()._indices(generator)
        files = [np.arange(start, stop) for start, stop in itertools.pairwise(self._records.starts)]
        if mode is Shuffle.FILES:
            order = np.concatenate([files[at] for at in generator.permutation(len(files))])
        elif mode is Shuffle.INFILE:
            order = np.concatenate([generator.permutation(rows) for rows in files])
        else:
            order = generator.permutation(len(self._records))
        order = np.append(order, np.arange(len(order), self._length()))
        shard = DistributedSampler(
            self.num_shards or 1, self.shard_id or 0, False, self.num_samples
        )
        return (int(order[at]) for at in shard._indices(self._population(), generator))
