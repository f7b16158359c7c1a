"""Finding and opening the files of a dataset, with errors that name them."""

import glob
import gzip
import os
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from msir.dialects.dtypes import Array

PathLike = str | os.PathLike[str]
Decrypt = Callable[[str], bytes]


def existing_folder(path: PathLike) -> Path:
    if not Path(path).is_dir():
        raise ValueError(f"the folder {path} does not exist")
    return Path(path)


def matching_files(patterns: PathLike | Sequence[PathLike]) -> list[str]:
    """The files that paths or glob patterns name, sorted."""
    files = []
    listed = [patterns] if isinstance(patterns, str | os.PathLike) else patterns
    for pattern in (os.fspath(entry) for entry in listed):
        matches = [pattern] if os.path.isfile(pattern) else glob.glob(pattern, recursive=True)
        found = list(filter(os.path.isfile, matches))
        if not found:
            raise ValueError(f"no file matches {pattern}")
        files += found
    if not files:
        raise ValueError("dataset_files is empty")
    return sorted(files)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, got {value!r}")


@contextmanager
def reading(path: PathLike, what: str) -> Iterator[None]:
    """Report whatever a parser finds wrong as a ValueError that names the file."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8 ({error.reason})") from None
    except KeyError as error:
        raise ValueError(f"cannot read {path} as {what}: it lacks {error}") from None
    except (
        ValueError,
        TypeError,
        OverflowError,
        AttributeError,
        EOFError,
        SyntaxError,
        zlib.error,
        gzip.BadGzipFile,
    ) as error:
        raise ValueError(f"cannot read {path} as {what}: {error}") from None


def text_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, without their ends, and their numbers."""
    is_empty = True
    with reading(path, "text"), open(path, encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise ValueError(f"line {number} has a NUL, so the file is binary or not UTF-8")
            if not line.isspace():
                is_empty = False
                yield number, line.removesuffix("\n")
    if is_empty:
        raise ValueError(f"{path} is empty")


def read_image(path: PathLike, decode: bool, decrypt: Decrypt | None = None) -> Array:
    """The bytes of a picture's file, or its pixels."""
    if decrypt is None:
        data = np.fromfile(path, np.uint8)
    else:
        data = np.frombuffer(decrypt(os.fspath(path)), np.uint8).copy()
    if not data.size:
        raise ValueError(f"{path} is empty")
    if not decode:
        return data
    from msir.dataset.vision import Decode

    with reading(path, "an image"):
        return np.asarray(Decode()(data))
