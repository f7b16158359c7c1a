"""Pictures in one folder for each class."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from msir.dataset._mappable import MappableDataset
from msir.dataset._readers._files import Decrypt, PathLike, existing_folder, read_image
from msir.dataset._rows import ORIGIN, Row
from msir.dataset._samplers import select_sampler
from msir.dataset._workers import Workers

__all__ = ["ImageFolderDataset"]

_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx")
"""What file managers and archivers leave behind, beside hidden files."""


def _entries(folder: PathLike) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = [e for e in entries if not e.name.startswith(".") and e.name.lower() not in _CLUTTER]
    return sorted(kept, key=lambda entry: entry.name)


class ImageFolderDataset(MappableDataset):
    """The columns `image`, the file's bytes unless `decode`, and `label`, int32.

    Classes are numbered in the order of their names. `class_indexing` chooses and numbers them.
    """

    def __init__(
        self,
        dataset_dir: PathLike,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        extensions: Sequence[str] | None = None,
        class_indexing: Mapping[str, int] | None = None,
        decode: bool = False,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: None = None,
        decrypt: Decrypt | None = None,
    ) -> None:
        existing_folder(dataset_dir)
        chosen = select_sampler(num_samples, sampler, shuffle, num_shards, shard_id)
        super().__init__(["image", "label"], chosen, Workers.for_builtin(num_parallel_workers))
        self.dataset_dir, self.extensions = dataset_dir, list(extensions or ())
        self.class_indexing, self.decode, self.decrypt = dict(class_indexing or {}), decode, decrypt

    def get_class_indexing(self) -> dict[str, Any]:
        folders = [entry.name for entry in _entries(self.dataset_dir) if entry.is_dir()]
        return dict(self.class_indexing) or {name: at for at, name in enumerate(folders)}

    @cached_property
    def _samples(self) -> list[tuple[str, int]]:
        classes, suffixes = self.get_class_indexing(), tuple(map(str.lower, self.extensions))
        samples = []
        for folder in _entries(self.dataset_dir):
            if folder.name not in classes or not folder.is_dir():
                continue
            for entry in _entries(folder):
                if entry.name.lower().endswith(suffixes or ""):
                    if entry.is_dir():
                        raise ValueError(f"{entry.path} is a folder, where a picture should be")
                    samples.append((entry.path, classes[folder.name]))
        if not samples:
            raise ValueError(f"{self.dataset_dir} has no folder of a class with pictures in it")
        return samples

    def _length(self) -> int:
        return len(self._samples)

    def _load(self, index: int) -> Row:
        path, label = self._samples[index]
        image = read_image(path, self.decode, self.decrypt)
        return {"image": image, "label": np.array(label, np.int32), ORIGIN: path}

    def _labels(self, column: str) -> Sequence[Any]:
        return [label for _, label in self._samples]
