"""Transforms that split a string into tokens.

With `with_offsets`, two more columns say where each token starts and ends, in bytes of UTF-8.
"""

import re
import string
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from msir.dataset.text._strings import NormalizeForm, folded, normalized, to_str
from msir.dataset.text._vocab import Vocab
from msir.dataset.transforms._base import Transform, check_int
from msir.dialects.dtypes import Array

__all__ = [
    "BasicTokenizer",
    "BertTokenizer",
    "PythonTokenizer",
    "RegexTokenizer",
    "UnicodeCharTokenizer",
    "WhitespaceTokenizer",
    "WordpieceTokenizer",
]

_RESERVED = r"\[(?:CLS|SEP|UNK|PAD|MASK|unused\d+)\]"
_IDEOGRAPHS = (
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f"
)


class Token(NamedTuple):
    text: str
    start: int
    end: int


def _size(text: str) -> int:
    return len(text.encode())


def _split(text: str, delimiter: re.Pattern[str], keep: Callable[[str], Any]) -> Iterator[Token]:
    """The text between the delimiters, and the delimiters that `keep` accepts."""
    parts, position, offset = [], 0, 0
    for match in delimiter.finditer(text):
        parts += [(text[position : match.start()], True), (match[0], keep(match[0]))]
        position = match.end()
    for part, kept in [*parts, (text[position:], True)]:
        start, offset = offset, offset + _size(part)
        if part and kept:
            yield Token(part, start, offset)


def _scalar(data: Any) -> str:
    strings = to_str(data)
    if strings.ndim:
        raise ValueError(f"a tokenizer needs one string, got an array of shape {strings.shape}")
    return str(strings)


def _columns(tokens: Iterable[Token], with_offsets: bool) -> Any:
    # MindSpore gives one empty token for a text without any.
    texts, starts, ends = zip(*(list(tokens) or [Token("", 0, 0)]))
    if with_offsets:
        return np.array(texts), np.array(starts, np.uint32), np.array(ends, np.uint32)
    return np.array(texts)


@dataclass(eq=False)
class PythonTokenizer(Transform):
    tokenizer: Callable[[str], Any]

    def __call__(self, data: Any) -> Array:
        return np.array(self.tokenizer(_scalar(data)))


@dataclass(eq=False)
class RegexTokenizer(Transform):
    delim_pattern: str
    keep_delim_pattern: str = ""
    with_offsets: bool = False

    def __post_init__(self) -> None:
        self._rule = re.compile(self.delim_pattern), re.compile(self.keep_delim_pattern).fullmatch

    def __call__(self, data: Any) -> Any:
        return _columns(_split(_scalar(data), *self._rule), self.with_offsets)


class WhitespaceTokenizer(RegexTokenizer):
    def __init__(self, with_offsets: bool = False) -> None:
        super().__init__(r"\s+", "", with_offsets)


class UnicodeCharTokenizer(RegexTokenizer):
    def __init__(self, with_offsets: bool = False) -> None:
        super().__init__("(?s).", "(?s).", with_offsets)


@cache
def _punctuation() -> str:
    # Unicode has no punctuation beyond its first two planes.
    marks = (mark for mark in map(chr, range(0x20000)) if unicodedata.category(mark)[0] == "P")
    return re.escape(string.punctuation + "".join(marks))


@dataclass(eq=False)
class BasicTokenizer(Transform):
    """BERT's first stage: splits at whitespace, and around punctuation and Chinese characters."""

    lower_case: bool = False
    keep_whitespace: bool = False
    normalization_form: NormalizeForm = NormalizeForm.NONE
    preserve_unused_token: bool = True
    with_offsets: bool = False

    def __post_init__(self) -> None:
        reserved = f"{_RESERVED}|" if self.preserve_unused_token else ""
        self._delimiter = re.compile(rf"{reserved}\s+|[{_punctuation()}{_IDEOGRAPHS}]")

    def _lowered(self, text: str) -> str:
        parts = re.split(f"({_RESERVED})", text) if self.preserve_unused_token else [text]
        parts[::2] = map(folded, parts[::2])
        letters = normalized("".join(parts), NormalizeForm.NFD)
        return "".join(letter for letter in letters if unicodedata.category(letter) != "Mn")

    def _tokens(self, text: str) -> Iterator[Token]:
        text = self._lowered(text) if self.lower_case else normalized(text, self.normalization_form)
        text = "".join(" " if unicodedata.category(c) in ("Cc", "Cf") else c for c in text)
        return _split(text, self._delimiter, lambda it: self.keep_whitespace or not it.isspace())

    def __call__(self, data: Any) -> Any:
        return _columns(self._tokens(_scalar(data)), self.with_offsets)


@dataclass(eq=False)
class WordpieceTokenizer(Transform):
    """Splits each word into the longest pieces that the vocabulary has, from the left."""

    vocab: Vocab
    suffix_indicator: str = "##"
    max_bytes_per_token: int = 100
    unknown_token: str = "[UNK]"
    with_offsets: bool = False

    def __post_init__(self) -> None:
        check_int("max_bytes_per_token", self.max_bytes_per_token, 0)

    def _pieces(self, word: Token) -> list[Token]:
        unknown = [word._replace(text=self.unknown_token or word.text)]
        if word.end - word.start > self.max_bytes_per_token:
            return unknown
        pieces: list[Token] = []
        rest, start = word.text, word.start
        while rest:
            prefix = self.suffix_indicator if pieces else ""
            lengths = range(len(rest), 0, -1)
            length = next((n for n in lengths if prefix + rest[:n] in self.vocab), 0)
            if not length:
                return unknown
            pieces.append(Token(prefix + rest[:length], start, start + _size(rest[:length])))
            rest, start = rest[length:], pieces[-1].end
        return pieces

    def _apply(self, words: Iterable[Token]) -> Any:
        pieces = (piece for word in words for piece in self._pieces(word))
        return _columns(pieces, self.with_offsets)

    def __call__(self, data: Any) -> Any:
        return self._apply(Token(word, 0, _size(word)) for word in to_str(data).ravel().tolist())


class BertTokenizer(WordpieceTokenizer):
    """`BasicTokenizer`, then `WordpieceTokenizer`."""

    def __init__(
        self,
        vocab: Vocab,
        suffix_indicator: str = "##",
        max_bytes_per_token: int = 100,
        unknown_token: str = "[UNK]",
        lower_case: bool = False,
        keep_whitespace: bool = False,
        normalization_form: NormalizeForm = NormalizeForm.NONE,
        preserve_unused_token: bool = True,
        with_offsets: bool = False,
    ) -> None:
        super().__init__(vocab, suffix_indicator, max_bytes_per_token, unknown_token, with_offsets)
        self._basic = BasicTokenizer(
            lower_case, keep_whitespace, normalization_form, preserve_unused_token
        )

    def __call__(self, data: Any) -> Any:
        return self._apply(self._basic._tokens(_scalar(data)))
