"""The tasks of the CLUE benchmark, in JSON Lines."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from msir.dataset._readers._files import PathLike, check_choice, matching_files, reading, text_lines
from msir.dataset._readers._streams import StreamDataset
from msir.dataset._rows import Row
from msir.dataset._samplers import Shuffle

__all__ = ["CLUEDataset"]

_WSC = "span1_index span1_text span2_index span2_text text"
_COLUMNS = {
    "AFQMC": ("label sentence1 sentence2", "id sentence1 sentence2"),
    "TNEWS": ("keywords label label_desc sentence", "id keywords sentence"),
    "IFLYTEK": ("label label_des sentence", "id sentence"),
    "CMNLI": ("label sentence1 sentence2", "id sentence1 sentence2"),
    "WSC": (f"idx label {_WSC}", f"idx {_WSC}"),
    "CSL": ("abst id keyword label", "abst id keyword"),
}
"""For each task, the columns of the labelled files and of the test file."""


class CLUEDataset(StreamDataset):
    """The fields of one task. Integers are uint32."""

    def __init__(
        self,
        dataset_files: PathLike | Sequence[PathLike],
        task: str = "AFQMC",
        usage: str = "train",
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: None = None,
    ) -> None:
        check_choice("task", task, _COLUMNS)
        check_choice("usage", usage, ["train", "test", "eval"])
        names, files = _COLUMNS[task][usage == "test"].split(), matching_files(dataset_files)
        super().__init__(names, files, num_samples, shuffle, num_shards, shard_id)

    def _records(self, path: str) -> Iterator[Any]:
        return text_lines(path)

    def _parse(self, path: str, record: Any) -> Row:
        number, line = record
        with reading(f"{path}:{number}", "a line of JSON for CLUE"):
            fields = json.loads(line)
            fields |= fields.get("target", {})
            return {name: _as_array(name, fields[name]) for name in self._names}


def _as_array(name: str, value: Any) -> Any:
    if isinstance(value, int):
        return np.array(value, np.int32 if value < 0 else np.uint32)
    if not isinstance(value, float | str | list):
        raise ValueError(f"'{name}' is {json.dumps(value)}")
    return np.array(value, np.float32 if isinstance(value, float) else np.str_)
