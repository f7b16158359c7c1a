"""Reading the records of a set of MindRecord files."""

import bisect
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any

from msir.common._names import refuse_options
from msir.mindrecord._fields import split_blob
from msir.mindrecord._shard import Shard

PathLike = str | os.PathLike[str]


def open_shards(files: PathLike | Sequence[PathLike]) -> list[Shard]:
    """One path stands for all the files that were written with it."""
    if not isinstance(files, str | os.PathLike):
        return [Shard(os.fspath(path)) for path in files]
    named = Shard(os.fspath(files))
    return [named] if len(named.siblings) == 1 else open_shards(named.siblings)


class Records:
    """The records of several files, by position. Threads may share it."""

    def __init__(self, files: PathLike | Sequence[PathLike], columns: Sequence[str] | None) -> None:
        self._shards = open_shards(files)
        if not self._shards:
            raise ValueError("the list of MindRecord files is empty")
        first = self._shards[0]
        for shard in self._shards:
            if shard.fields != first.fields:
                raise ValueError(f"{shard.path} and {first.path} have different schemas")
        self.fields, self.columns = first.fields, list(columns or sorted(first.fields))
        for name in self.columns:
            if name not in self.fields:
                raise ValueError(f"{first.path} has no column '{name}'; it has {list(self.fields)}")
        self.starts = [0, *itertools.accumulate(map(len, self._shards))]

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.read(index, self.columns)

    def _locate(self, index: int) -> tuple[Shard, int]:
        if not 0 <= index < len(self):
            raise IndexError(f"there is no record {index} among {len(self)}")
        at = bisect.bisect_right(self.starts, index) - 1
        return self._shards[at], index - self.starts[at]

    def place(self, index: int) -> str:
        shard, row = self._locate(index)
        return f"{shard.path}, record {row}"

    def read(self, index: int, columns: Sequence[str]) -> dict[str, Any]:
        import msgpack

        shard, row = self._locate(index)
        parts = {self.fields[name].is_blob for name in columns}
        values: dict[str, Any] = {}
        try:
            with open(shard.path, "rb", buffering=0) as file:
                if False in parts:
                    values |= msgpack.unpackb(shard.read(file, row, is_blob=False))
                if True in parts:
                    blob = shard.read(file, row, is_blob=True)
                    values |= split_blob(blob, shard.blob_fields, columns)
            return {name: values[name] for name in columns}
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{self.place(index)} is damaged: {error}") from None


class FileReader:
    """Gives each record as a dict of Python values and arrays."""

    def __init__(
        self,
        file_name: PathLike | Sequence[PathLike],
        num_consumer: int = 4,
        columns: Sequence[str] | None = None,
        operator: None = None,
    ) -> None:
        refuse_options("FileReader", operator=operator)
        self._records = Records(file_name, columns)
        self._positions = iter(range(len(self._records)))

    def get_next(self) -> Iterator[dict[str, Any]]:
        """The records that have not been read yet."""
        return (self._records[at] for at in self._positions)

    def len(self) -> int:
        return len(self._records)

    def schema(self) -> dict[str, Any]:
        return {name: field.entry() for name, field in self._records.fields.items()}

    def close(self) -> None:
        """End the reading. No file stays open between records."""
        self._positions = iter(())
