"""Text files with one row on each line."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from msir.dataset._readers._files import PathLike, matching_files, text_lines
from msir.dataset._readers._streams import StreamDataset
from msir.dataset._rows import Row
from msir.dataset._samplers import Shuffle

__all__ = ["TextFileDataset"]


class TextFileDataset(StreamDataset):
    """The column `text`, with each line of UTF-8 files that is not blank."""

    def __init__(
        self,
        dataset_files: PathLike | Sequence[PathLike],
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: None = None,
    ) -> None:
        files = matching_files(dataset_files)
        super().__init__(["text"], files, num_samples, shuffle, num_shards, shard_id)

    def _records(self, path: str) -> Iterator[Any]:
        return (line for _, line in text_lines(path))

    def _parse(self, path: str, record: Any) -> Row:
        return {"text": np.array(record)}
