"""The base of readers whose annotations list pictures."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from msir import log
from msir.dataset._mappable import MappableDataset
from msir.dataset._readers._files import Decrypt, PathLike, read_image
from msir.dataset._rows import ORIGIN, Row
from msir.dataset._samplers import BuiltinSampler
from msir.dataset._workers import Workers

Sample = tuple[Path, Row]
"""A picture, and its other columns. Those that are paths are pictures too."""

_FILENAME = "_meta-filename"


def numbered_classes(names: Iterable[str], source: PathLike) -> dict[str, int]:
    """Classes in the order of their names. Lookalikes stay apart, since 'a' and 'A' may differ."""
    ordered = sorted(set(names))
    spellings: dict[str, str] = {}
    for name in ordered:
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (first := spellings.setdefault(key, name)) != name:
            log.warning(f"{source}: {first!a} and {name!a} are two classes; is one misspelt?")
    return {name: at for at, name in enumerate(ordered)}


class AnnotatedDataset(MappableDataset):
    """The column `image` and those of the annotations, which are read when first needed."""

    def __init__(
        self,
        annotations: Sequence[str],
        sampler: BuiltinSampler,
        num_parallel_workers: int | None,
        decode: bool,
        decrypt: Decrypt | None = None,
        extra_metadata: bool = False,
    ) -> None:
        names = ["image", *annotations, *([_FILENAME] if extra_metadata else [])]
        super().__init__(names, sampler, Workers.for_builtin(num_parallel_workers))
        self.decode, self.decrypt = decode, decrypt

    def _read_samples(self) -> list[Sample]:
        raise NotImplementedError

    @cached_property
    def _samples(self) -> list[Sample]:
        return self._read_samples()

    def _length(self) -> int:
        return len(self._samples)

    def _load(self, index: int) -> Row:
        path, annotations = self._samples[index]
        row = {
            name: read_image(value, self.decode, self.decrypt)
            if isinstance(value, Path)
            else value.copy()
            for name, value in {"image": path, **annotations}.items()
        }
        filename = {_FILENAME: np.array(path.stem)} if _FILENAME in self._names else {}
        return row | filename | {ORIGIN: str(path)}
