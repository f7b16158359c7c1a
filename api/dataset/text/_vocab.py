"""Vocabularies, and the transform that looks tokens up in one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from msir.dataset.text._strings import each, to_str
from msir.dataset.transforms._base import Transform, check_int
from msir.dialects import dtypes
from msir.dialects.dtypes import Array
from msir.runtime.functions.promotion import as_dtype

__all__ = ["Lookup", "Vocab"]


class Vocab:
    """A map between tokens and their ids. Build one with a `from_` method."""

    def __init__(self, ids: Mapping[str, int] | None = None) -> None:
        self._ids = dict(ids or {})
        self._tokens = {index: token for token, index in self._ids.items()}

    def __contains__(self, token: str) -> bool:
        return token in self._ids

    @classmethod
    def from_dict(cls, word_dict: Mapping[str, int]) -> Self:
        for token, index in word_dict.items():
            check_int(f"the id of {token!r}", index, 0)
        return cls(word_dict)

    @classmethod
    def from_list(
        cls,
        word_list: Sequence[str],
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Self:
        special = special_tokens or []
        tokens = [*special, *word_list] if special_first else [*word_list, *special]
        if repeated := [token for token, count in Counter(tokens).items() if count > 1]:
            raise ValueError(f"the token {repeated[0]!r} is in the vocabulary more than once")
        return cls({token: index for index, token in enumerate(tokens)})

    @classmethod
    def from_file(
        cls,
        file_path: str | PathLike[str],
        delimiter: str = "",
        vocab_size: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Self:
        """Each line of the UTF-8 file is a token, up to the first `delimiter`."""
        if vocab_size is not None:
            check_int("vocab_size", vocab_size)
        try:
            with Path(file_path).open(encoding="utf-8-sig") as file:
                lines = [line.removesuffix("\n") for line in file]
            # An empty line in the middle takes an id, since the ids are the line numbers.
            while lines and not lines[-1]:
                lines.pop()
            words = [line.partition(delimiter)[0] if delimiter else line for line in lines]
            return cls.from_list(words[:vocab_size], special_tokens, special_first)
        except ValueError as error:
            raise ValueError(f"{file_path}: {error}") from None

    @classmethod
    def from_dataset(
        cls,
        dataset: Any,
        columns: str | Sequence[str] | None = None,
        freq_range: tuple[int | None, int | None] | None = None,
        top_k: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Self:
        """The most frequent tokens come first, and ties are in alphabetical order."""
        if top_k is not None:
            check_int("top_k", top_k)
        names = [columns] if isinstance(columns, str) else columns
        counts: Counter[str] = Counter()
        for row in dataset.create_dict_iterator(num_epochs=1, output_numpy=True):
            for name in names or row:
                counts.update(to_str(row[name]).ravel().tolist())
        low, high = freq_range or (None, None)
        words = [
            word
            for word, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
            if (low or 0) <= count and (high is None or count <= high)
        ]
        return cls.from_list(words[:top_k], special_tokens, special_first)

    def vocab(self) -> dict[str, int]:
        return dict(self._ids)

    def tokens_to_ids(self, tokens: Any) -> int | list[int]:
        """An unknown token gives -1. A single token gives an int, even in a list."""
        ids = [self._ids.get(token, -1) for token in np.ravel(tokens).tolist()]
        return ids[0] if len(ids) == 1 else ids

    def ids_to_tokens(self, ids: Any) -> str | list[str]:
        """An unknown id gives ''. A single id gives a string, even in a list."""
        tokens = [self._tokens.get(index, "") for index in np.ravel(ids).tolist()]
        return tokens[0] if len(tokens) == 1 else tokens


@dataclass(eq=False)
class Lookup(Transform):
    vocab: Vocab
    unknown_token: str | None = None
    data_type: Any = dtypes.I32

    def __post_init__(self) -> None:
        self._ids = self.vocab.vocab()
        if self.unknown_token is not None and self.unknown_token not in self._ids:
            raise ValueError(f"the unknown_token {self.unknown_token!r} is not in the vocabulary")

    def _id(self, token: str) -> int:
        if token in self._ids:
            return self._ids[token]
        if self.unknown_token is None:
            raise ValueError(f"{token!r} is not in the vocabulary, and there is no unknown_token")
        return self._ids[self.unknown_token]

    def __call__(self, tokens: Any) -> Array:
        return each(self._id, tokens, as_dtype(self.data_type).numpy)
