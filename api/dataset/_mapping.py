"""What `Dataset.map` does to one row."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from msir.dataset._randomness import seeded
from msir.dataset._rows import ORIGIN, Row, as_row, as_tuple, by_name
from msir.dataset._user_code import is_builtin


@dataclass(eq=False)
class RowMap:
    operations: Sequence[Callable[..., Any]]
    inputs: list[str]
    outputs: list[str]
    earlier: Sequence["RowMap"]

    @cached_property
    def is_builtin(self) -> bool:
        return is_builtin(self.operations)

    @cached_property
    def kinds(self) -> list[str]:
        return [type(operation).__name__ for operation in self.operations]

    @cached_property
    def salt(self) -> int:
        """Makes the draws of different maps independent.

        Equal transforms of different columns draw alike, so an image and its mask get one crop.
        """
        repeats = sum((m.kinds, m.inputs) == (self.kinds, self.inputs) for m in self.earlier)
        return zlib.crc32(repr((self.kinds, repeats)).encode())

    def __call__(self, entropy: list[int], row: Row, at: int) -> Row:
        values = tuple(row[name] for name in self.inputs)
        try:
            with seeded([*entropy, self.salt, at]):
                for operation in self.operations:
                    values = as_tuple(operation(*values))
        except Exception as error:
            if ORIGIN in row and type(error) is ValueError:
                raise ValueError(f"{row[ORIGIN]}: {error}") from error
            if ORIGIN in row:
                error.add_note(f"The row came from {row[ORIGIN]}")
            raise
        kept = {name: value for name, value in row.items() if name not in self.inputs}
        if self.is_builtin and all(isinstance(value, np.ndarray) for value in values):
            # A transposed view is laid out here, so that a worker pays for it and not the consumer.
            return kept | by_name(self.outputs, [np.asarray(v, order="C") for v in values], "map")
        return kept | as_row(self.outputs, values, "map")
