"""Transforms of each string in a column."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from msir.dataset.transforms._base import Transform
from msir.dialects.dtypes import Array
from msir.runtime.functions.promotion import as_dtype

__all__ = [
    "CaseFold",
    "NormalizeForm",
    "NormalizeUTF8",
    "RegexReplace",
    "ToNumber",
    "to_bytes",
    "to_str",
]


class NormalizeForm(IntEnum):
    NONE = 0
    NFC = 1
    NFKC = 2
    NFD = 3
    NFKD = 4


def to_str(array: Any, encoding: str = "utf8") -> Array:
    array = np.asarray(array)
    if array.dtype.kind not in "SU":
        raise TypeError(f"expected strings, got dtype {array.dtype}")
    return np.asarray(np.strings.decode(array, encoding)) if array.dtype.kind == "S" else array


def to_bytes(array: Any, encoding: str = "utf8") -> Array:
    array = np.asarray(array)
    if array.dtype.kind == "S":
        return np.asarray(array)
    return np.asarray(np.strings.encode(to_str(array), encoding))


def each(function: Callable[[str], Any], data: Any, dtype: Any = str) -> Array:
    strings = to_str(data)
    return np.array(list(map(function, strings.ravel().tolist())), dtype).reshape(strings.shape)


def normalized(text: str, form: NormalizeForm) -> str:
    name: Any = NormalizeForm(form).name
    return text if form == NormalizeForm.NONE else unicodedata.normalize(name, text)


def folded(text: str) -> str:
    """Unicode's NFKC_Casefold, which also drops invisible format characters."""
    letters = unicodedata.normalize("NFKC", text).casefold()
    visible = "".join(letter for letter in letters if unicodedata.category(letter) != "Cf")
    return unicodedata.normalize("NFKC", visible)


class CaseFold(Transform):
    def __call__(self, data: Any) -> Array:
        return each(folded, data)


@dataclass(eq=False)
class NormalizeUTF8(Transform):
    normalize_form: NormalizeForm = NormalizeForm.NFKC

    def __call__(self, data: Any) -> Array:
        return each(lambda text: normalized(text, self.normalize_form), data)


@dataclass(eq=False)
class RegexReplace(Transform):
    """In `replace`, `$1` stands for a group, and a backslash quotes the next character."""

    pattern: str
    replace: str
    replace_all: bool = True

    def __post_init__(self) -> None:
        self._pattern = re.compile(self.pattern)

    def _replacement(self, match: re.Match[str]) -> str:
        def expanded(part: re.Match[str]) -> str:
            return part[1] or match[int(part[2])] or ""

        return re.sub(r"\\(.)|\$(\d)", expanded, self.replace)

    def __call__(self, data: Any) -> Array:
        count = 0 if self.replace_all else 1
        return each(lambda text: self._pattern.sub(self._replacement, text, count), data)


@dataclass(eq=False)
class ToNumber(Transform):
    data_type: Any

    def __post_init__(self) -> None:
        self._dtype = as_dtype(self.data_type).numpy
        if self._dtype.kind not in "iuf":
            raise TypeError(f"data_type must be a numeric type, got {self.data_type}")

    def __call__(self, data: Any) -> Array:
        return each(float if self._dtype.kind == "f" else _integer, data, self._dtype)


def _integer(text: str) -> int:
    """A fractional part is dropped."""
    return int(re.sub(r"\.\d*\s*$", "", text))
