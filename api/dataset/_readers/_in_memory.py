"""The base of readers that hold all their images in memory."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from msir.dataset._mappable import MappableDataset
from msir.dataset._rows import Row
from msir.dialects.dtypes import Array


class InMemoryDataset(MappableDataset):
    """Reads its files when the first row or the size is asked for."""

    def _read_columns(self) -> Sequence[Array]:
        raise NotImplementedError

    @cached_property
    def _columns(self) -> dict[str, Array]:
        return dict(zip(self._names, self._read_columns()))

    def _length(self) -> int:
        return len(self._columns["image"])

    def _load(self, index: int) -> Row:
        return {name: np.array(column[index], order="C") for name, column in self._columns.items()}

    def _labels(self, column: str) -> Sequence[Any]:
        self._checked(column)
        return list(self._columns[column].tolist())
