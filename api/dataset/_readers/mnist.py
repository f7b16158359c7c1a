"""MNIST and the datasets that share its IDX files."""

import gzip
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from msir.dataset._readers._files import PathLike, check_choice, existing_folder, reading
from msir.dataset._readers._in_memory import InMemoryDataset
from msir.dataset._samplers import select_sampler
from msir.dataset._workers import Workers
from msir.dialects.dtypes import Array

__all__ = ["EMnistDataset", "FashionMnistDataset", "KMnistDataset", "MnistDataset", "QMnistDataset"]

_ELEMENTS = {b"\0\0\x08": ">u1", b"\0\0\x0c": ">i4"}


def _read_idx(path: Path, rank: int) -> Array:
    with reading(path, "an IDX file"):
        data = (
            gzip.decompress(path.read_bytes())
            if path.suffix.lower() == ".gz"
            else path.read_bytes()
        )
        start = 4 + 4 * rank
        if len(data) < start or data[:3] not in _ELEMENTS or data[3] != rank:
            raise ValueError(f"it does not start with the header of an array of rank {rank}")
        dtype, shape = np.dtype(_ELEMENTS[data[:3]]), np.frombuffer(data, ">u4", rank, 4).tolist()
        if len(data) != (size := start + math.prod(shape) * dtype.itemsize):
            raise ValueError(f"it has {len(data)} bytes, but its header promises {size}")
        return np.frombuffer(data, dtype, offset=start).reshape(shape)


class MnistDataset(InMemoryDataset):
    """The columns `image`, uint8 of shape (28, 28, 1), and `label`, uint32. Files may be gzipped."""

    _prefixes = {"test": "t10k", "train": "train"}
    _labels_suffix, _labels_rank = "labels-idx1-ubyte", 1

    def __init__(
        self,
        dataset_dir: PathLike,
        usage: str | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: None = None,
    ) -> None:
        self.dataset_dir, self.usage = dataset_dir, usage or "all"
        existing_folder(dataset_dir)
        check_choice("usage", self.usage, [*self._prefixes, "all"])
        chosen = select_sampler(num_samples, sampler, shuffle, num_shards, shard_id)
        super().__init__(["image", "label"], chosen, Workers())

    def _find(self, name: str) -> Path | None:
        # Archivers also unpack "images-idx3" as "images.idx3".
        paths = filter(Path.is_file, Path(self.dataset_dir).iterdir())
        files = {path.name.lower().replace(".idx", "-idx"): path for path in paths}
        return files.get(name) or files.get(f"{name}.gz")

    def _wanted_prefixes(self) -> list[str]:
        return (
            list(self._prefixes.values()) if self.usage == "all" else [self._prefixes[self.usage]]
        )

    def _read_columns(self) -> Sequence[Array]:
        images, labels = [], []
        wanted = [
            (f"{p}-images-idx3-ubyte", f"{p}-{self._labels_suffix}")
            for p in self._wanted_prefixes()
        ]
        for names in [pair for pair in wanted if any(map(self._find, pair))] or wanted:
            image_file, label_file = map(self._find, names)
            if image_file is None or label_file is None:
                raise ValueError(f"{self.dataset_dir} has no {names[image_file is not None]}")
            images.append(_read_idx(image_file, 3))
            labels.append(_read_idx(label_file, self._labels_rank))
            if images[-1].shape != (len(labels[-1]), 28, 28) or not len(labels[-1]):
                raise ValueError(
                    f"{image_file} must hold a 28x28 image for each of the {len(labels[-1])} labels "
                    f"of {label_file}, but has the shape {images[-1].shape}"
                )
        return np.concatenate(images)[..., None], np.concatenate(labels).astype(np.uint32)


class FashionMnistDataset(MnistDataset):
    """Pictures of clothes, in MNIST's files."""


class KMnistDataset(MnistDataset):
    """Japanese characters, in MNIST's files."""


class EMnistDataset(MnistDataset):
    """One of the six splits of EMNIST, which `name` chooses."""

    def __init__(
        self,
        dataset_dir: PathLike,
        name: str,
        usage: str | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: None = None,
    ) -> None:
        check_choice("name", name, ["byclass", "bymerge", "balanced", "letters", "digits", "mnist"])
        self._prefixes = {part: f"emnist-{name}-{part}" for part in ("test", "train")}
        super().__init__(
            dataset_dir,
            usage,
            num_samples,
            num_parallel_workers,
            shuffle,
            sampler,
            num_shards,
            shard_id,
        )


class QMnistDataset(MnistDataset):
    """QMNIST. Unless `compat`, a label has all 8 of its numbers, of which the class is the first."""

    _prefixes = {"train": "qmnist-train", "nist": "xnist"}
    _prefixes |= dict.fromkeys(["test", "test10k", "test50k"], "qmnist-test")
    _labels_suffix, _labels_rank = "labels-idx2-int", 2

    def __init__(
        self,
        dataset_dir: PathLike,
        usage: str | None = None,
        compat: bool = True,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: None = None,
    ) -> None:
        super().__init__(
            dataset_dir,
            usage,
            num_samples,
            num_parallel_workers,
            shuffle,
            sampler,
            num_shards,
            shard_id,
        )
        self.compat = compat

    def _wanted_prefixes(self) -> list[str]:
        parts = ["train", "test", "nist"] if self.usage == "all" else [self.usage]
        return [self._prefixes[part] for part in parts]

    def _read_columns(self) -> Sequence[Array]:
        images, labels = super()._read_columns()
        kept = {"test10k": slice(10_000), "test50k": slice(10_000, None)}.get(
            self.usage, slice(None)
        )
        return images[kept], labels[kept, 0] if self.compat else labels[kept]
