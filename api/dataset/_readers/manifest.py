"""Manifests: JSON Lines that give the path, usage and classes of each picture."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from msir.dataset._readers._annotated import AnnotatedDataset, Sample, numbered_classes
from msir.dataset._readers._files import PathLike, check_choice, matching_files, reading, text_lines
from msir.dataset._samplers import select_sampler

__all__ = ["ManifestDataset"]


class ManifestDataset(AnnotatedDataset):
    """The columns `image` and `label`, int32, which is a vector for a picture of several classes."""

    def __init__(
        self,
        dataset_file: PathLike,
        usage: str = "train",
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        class_indexing: Mapping[str, int] | None = None,
        decode: bool = False,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: None = None,
    ) -> None:
        check_choice("usage", usage.lower(), ["train", "eval", "inference"])
        matching_files(dataset_file)
        chosen = select_sampler(num_samples, sampler, shuffle, num_shards, shard_id)
        super().__init__(["label"], chosen, num_parallel_workers, decode)
        self.dataset_file, self.usage = dataset_file, usage.lower()
        self.class_indexing = dict(class_indexing or {})

    @cached_property
    def _entries(self) -> list[tuple[Path, list[str]]]:
        entries = []
        for number, line in text_lines(self.dataset_file):
            with reading(f"{self.dataset_file}:{number}", "a line of JSON for a manifest"):
                entry = json.loads(line)
                if entry["usage"].strip().lower() == self.usage:
                    names = sorted(label["name"].strip() for label in entry["annotation"])
                    entries.append((Path(entry["source"]), names))
        return entries

    def get_class_indexing(self) -> dict[str, Any]:
        names = (name for _, names in self._entries for name in names)
        return dict(self.class_indexing) or numbered_classes(names, self.dataset_file)

    def _read_samples(self) -> list[Sample]:
        classes, samples = self.get_class_indexing(), []
        for path, names in self._entries:
            if labels := [classes[name] for name in names if name in classes]:
                samples.append((path, {"label": np.array(labels, np.int32).squeeze()}))
        if not samples:
            raise ValueError(f"{self.dataset_file} has no labelled picture for '{self.usage}'")
        return samples

    def _labels(self, column: str) -> Sequence[Any]:
        return [int(row["label"].flat[0]) for _, row in self._samples]
