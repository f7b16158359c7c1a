"""The binary versions of CIFAR-10 and CIFAR-100."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from msir.dataset._readers._files import PathLike, check_choice, existing_folder
from msir.dataset._readers._in_memory import InMemoryDataset
from msir.dataset._samplers import select_sampler
from msir.dataset._workers import Workers
from msir.dialects.dtypes import Array

__all__ = ["Cifar10Dataset", "Cifar100Dataset"]


class _CifarDataset(InMemoryDataset):
    _classes: dict[str, int]
    """The number of classes of each label column."""
    _stems: dict[str, str]
    """What the names of the files of each usage hold."""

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
        check_choice("usage", self.usage, [*self._stems, "all"])
        chosen = select_sampler(num_samples, sampler, shuffle, num_shards, shard_id)
        super().__init__(["image", *self._classes], chosen, Workers())

    def _read_records(self, path: Path) -> Array:
        data, size = np.fromfile(path, np.uint8), len(self._classes) + 3 * 32 * 32
        if not data.size or data.size % size:
            raise ValueError(f"{path} has {data.size} bytes, but CIFAR records have {size} each")
        records = data.reshape(-1, size)
        if (records[:, : len(self._classes)] >= list(self._classes.values())).any():
            raise ValueError(f"{path} is not a file of {type(self).__name__}: a label is too large")
        return records

    def _read_columns(self) -> Sequence[Array]:
        stems = [stem for usage, stem in self._stems.items() if self.usage in (usage, "all")]
        files = [
            path
            for path in sorted(Path(self.dataset_dir).iterdir())
            if path.suffix.lower() == ".bin"
            and not path.name.startswith(".")
            and any(stem in path.name.lower() for stem in stems)
        ]
        if not files:
            raise ValueError(
                f"{self.dataset_dir} has no file like {stems[0]}*.bin; "
                "it must be the folder of CIFAR's binary version"
            )
        records = np.concatenate([self._read_records(path) for path in files])
        labels, pixels = np.split(records, [len(self._classes)], axis=1)
        return pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), *labels.T.astype(np.uint32)


class Cifar10Dataset(_CifarDataset):
    """The columns `image`, uint8 of shape (32, 32, 3), and `label`, uint32."""

    _classes = {"label": 10}
    _stems = {"train": "data_batch", "test": "test_batch"}


class Cifar100Dataset(_CifarDataset):
    """The columns `image`, uint8 of shape (32, 32, 3), `coarse_label` and `fine_label`, uint32."""

    _classes = {"coarse_label": 20, "fine_label": 100}
    _stems = {"train": "train", "test": "test"}
