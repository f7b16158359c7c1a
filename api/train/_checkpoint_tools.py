"""Loading a checkpoint in the background, and converting between the two formats."""

import re
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from msir.train.serialization import FileName, load_checkpoint, save_checkpoint

__all__ = [
    "async_ckpt_thread_status",
    "ckpt_to_safetensors",
    "load_checkpoint_async",
    "safetensors_to_ckpt",
]


def load_checkpoint_async(
    ckpt_file_name: FileName, *args: Any, **kwargs: Any
) -> Future[dict[str, Any]]:
    """`load_checkpoint` in another thread. `result()` waits for it, and raises its errors."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(load_checkpoint, ckpt_file_name, *args, **kwargs)
    pool.shutdown(wait=False)
    return future


def async_ckpt_thread_status() -> bool:
    """Whether a save is under way. `save_checkpoint` has always finished when it returns."""
    return False


def _convert(
    source: Path,
    target: FileName | None,
    names: Mapping[str, str],
    pattern: str,
    old: str,
    new: str,
) -> None:
    if source.is_dir():
        folders = [source, *sorted(source.glob("rank_*"))]
        found = (path for folder in folders for path in sorted(folder.glob(f"*.{old}")))
        paths, root = [path for path in found if re.search(pattern, path.name)], source
    else:
        paths, root = [source], source.parent
    if not paths:
        raise ValueError(f"{source} holds no .{old} file to convert")
    for path in paths:
        loaded = load_checkpoint(path, format=old)
        entries = [{"name": names.get(name, name), "data": value} for name, value in loaded.items()]
        destination = Path(target or root, path.relative_to(root)).with_suffix(f".{new}")
        save_checkpoint(entries, destination, format=new)


def ckpt_to_safetensors(
    file_path: FileName,
    save_path: FileName | None = None,
    name_map: Mapping[str, str] | None = None,
    file_name_regex: str | None = None,
    processes_num: int = 1,
) -> None:
    """Convert a file, or those of a folder and its `rank_*` folders, into `save_path` or in place."""
    _convert(
        Path(file_path), save_path, name_map or {}, file_name_regex or "", "ckpt", "safetensors"
    )


def safetensors_to_ckpt(
    file_path: FileName,
    save_path: FileName | None = None,
    name_map: Mapping[str, str] | None = None,
    file_name_regex: str | None = None,
    processes_num: int = 1,
) -> None:
    """The reverse of `ckpt_to_safetensors`."""
    _convert(
        Path(file_path), save_path, name_map or {}, file_name_regex or "", "safetensors", "ckpt"
    )
