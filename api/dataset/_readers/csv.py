"""Tables of separated values."""

import csv
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from msir.dataset._readers._files import PathLike, matching_files, reading
from msir.dataset._readers._streams import StreamDataset
from msir.dataset._rows import Row, as_names
from msir.dataset._samplers import Shuffle

__all__ = ["CSVDataset"]

_DTYPES = {int: "int32", float: "float32", str: "str"}
_SEPARATORS = ",;\t|"


def _trimmed(cells: list[str], width: int) -> list[str]:
    """Without the blank cells past `width`, which a spreadsheet adds for formatted columns."""
    while len(cells) > width and not cells[-1].strip():
        cells.pop()
    return cells


class CSVDataset(StreamDataset):
    """Rows of UTF-8 tables. Without `column_names`, each file starts with a header.

    The types of `column_defaults` make a column int32, float32 or text. Without them all are text.
    """

    def __init__(
        self,
        dataset_files: PathLike | Sequence[PathLike],
        field_delim: str = ",",
        column_defaults: Sequence[int | float | str] | None = None,
        column_names: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: None = None,
    ) -> None:
        if len(field_delim) != 1 or field_delim in '"\r\n':
            raise ValueError(
                f"field_delim must be one character, and no quote or line end, got {field_delim!r}"
            )
        files = matching_files(dataset_files)
        self._delimiter, self._has_header = field_delim, not column_names
        names = as_names(column_names) or self._header(files[0])
        self._kinds = [type(default) for default in column_defaults or [""] * len(names)]
        if not set(self._kinds) <= _DTYPES.keys():
            raise TypeError(
                f"column_defaults must be ints, floats or strings, got {column_defaults}"
            )
        if len(self._kinds) != len(names):
            raise ValueError(
                f"{files[0]} has the columns {names}, but there are {len(self._kinds)} column_defaults"
            )
        super().__init__(names, files, num_samples, shuffle, num_shards, shard_id)

    def _lines(self, path: str) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not blank, with their line numbers."""
        is_empty = True
        with reading(path, "CSV"), open(path, encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, delimiter=self._delimiter, strict=True)
            try:
                for cells in reader:
                    if any(map(str.strip, cells)):
                        is_empty = False
                        yield reader.line_num, cells
            except csv.Error as error:
                raise ValueError(
                    f"line {reader.line_num}: {error}; field_delim is {self._delimiter!r}"
                ) from None
        if is_empty:
            raise ValueError(f"{path} is empty")

    def _advice(self, cells: list[str]) -> str:
        """What to do if the first cell holds a whole row with another separator."""
        others = [mark for mark in _SEPARATORS if mark != self._delimiter and mark in cells[0]]
        return f"; pass field_delim={others[0]!r} if that separates them" if others else ""

    def _header(self, path: str) -> list[str]:
        number, cells = next(self._lines(path))
        names = [cell.strip() for cell in _trimmed(cells, 0)]
        if len(names) == 1 and (advice := self._advice(names)):
            raise ValueError(
                f"{path}:{number}: the header {names[0]!r} is not split into columns{advice}"
            )
        if "" in names or len(set(names)) < len(names) or "\0" in "".join(names):
            raise ValueError(
                f"{path}:{number}: the header must give each column its own name, got {names}"
            )
        return names

    def _records(self, path: str) -> Iterator[Any]:
        if self._has_header and (header := self._header(path)) != self._names:
            raise ValueError(
                f"{path} has the columns {header}, but the first file has {self._names}"
            )
        for number, line in itertools.islice(self._lines(path), int(self._has_header), None):
            cells = _trimmed(line, len(self._names))
            if len(cells) != len(self._names):
                raise ValueError(
                    f"{path}:{number}: the row has {len(cells)} field(s) for the columns "
                    f"{self._names}{self._advice(cells)}"
                )
            yield number, cells

    def _parse(self, path: str, record: Any) -> Row:
        (number, cells), row = record, {}
        for name, kind, cell in zip(self._names, self._kinds, cells):
            try:
                row[name] = np.array(
                    kind(cell.removesuffix(".0") if kind is int else cell), _DTYPES[kind]
                )
            except (ValueError, OverflowError):
                raise ValueError(
                    f"{path}:{number}: the column '{name}' is {_DTYPES[kind]}, but holds {cell!r}"
                ) from None
        return row
