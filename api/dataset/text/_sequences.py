"""Transforms of sequences of tokens or of ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from msir.dataset.text._strings import to_str
from msir.dataset.transforms._base import Transform, check_int
from msir.dialects.dtypes import Array

__all__ = ["AddToken", "Ngram", "SlidingWindow", "Truncate", "TruncateSequencePair"]


def _sequence(data: Any, *ranks: int) -> Array:
    array = np.asarray(data)
    if array.ndim not in ranks:
        allowed = " or ".join(f"{rank}-D" for rank in ranks)
        raise ValueError(f"expected a {allowed} array of tokens, got shape {array.shape}")
    return array


@dataclass(eq=False)
class AddToken(Transform):
    token: str
    begin: bool = True

    def __call__(self, data: Any) -> Array:
        tokens = to_str(_sequence(data, 1, 2))
        added = np.full((*tokens.shape[:-1], 1), self.token)
        return np.concatenate([added, tokens] if self.begin else [tokens, added], -1)


@dataclass(eq=False)
class Truncate(Transform):
    max_seq_len: int

    def __post_init__(self) -> None:
        check_int("max_seq_len", self.max_seq_len)

    def __call__(self, data: Any) -> Array:
        return _sequence(data, 1, 2)[..., : self.max_seq_len]


@dataclass(eq=False)
class TruncateSequencePair(Transform):
    """Shortens the longer sequence, or on a tie the second, until both fit in `max_length`."""

    max_length: int

    def __post_init__(self) -> None:
        check_int("max_length", self.max_length, 0)

    def __call__(self, first: Any, second: Any) -> tuple[Array, Array]:
        first, second = _sequence(first, 1), _sequence(second, 1)
        second = second[: max(self.max_length // 2, self.max_length - len(first))]
        return first[: self.max_length - len(second)], second


@dataclass(eq=False)
class SlidingWindow(Transform):
    width: int
    axis: int = 0

    def __post_init__(self) -> None:
        check_int("width", self.width)
        check_int("axis", self.axis, -1, 0)

    def __call__(self, data: Any) -> Array:
        tokens = _sequence(data, 1)
        if len(tokens) < self.width:
            return tokens[:0]
        return sliding_window_view(tokens, self.width).copy()


@dataclass(eq=False)
class Ngram(Transform):
    """A pad is a token and how often it repeats, which is at most n - 1 times."""

    n: int | Sequence[int]
    left_pad: tuple[str, int] = ("", 0)
    right_pad: tuple[str, int] = ("", 0)
    separator: str = " "

    def __post_init__(self) -> None:
        self._sizes = list(self.n) if isinstance(self.n, Sequence) else [self.n]
        for size in self._sizes:
            check_int("n", size)

    def __call__(self, data: Any) -> Array:
        words, grams = to_str(_sequence(data, 1)).tolist(), []
        for size in self._sizes:
            left, right = ([pad] * min(n, size - 1) for pad, n in (self.left_pad, self.right_pad))
            tokens = left + words + right
            starts = range(len(tokens) - size + 1)
            grams += [self.separator.join(tokens[at : at + size]) for at in starts] or [""]
        return np.array(grams)
