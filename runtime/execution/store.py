"""The files of the code cache. Whatever goes wrong with them only costs a compilation.

An entry is `NAME.o` and `NAME.json`, named by a digest of all that they were made from.
"""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import llvmlite

from msir.runtime import platform
from msir.runtime.execution.machine import host

Entry = tuple[bytes, Any]
"""Object code, and a description of it that JSON can hold."""

_MOST_BYTES = 256 << 20


def cached(key: str, make: Callable[[], Entry]) -> Entry:
    """The entry for `key` on this machine, which `make` gives if there is none."""
    name = hashlib.sha256(f"{llvmlite.__version__} {host()} {key}".encode()).hexdigest()
    path = None
    with suppress(OSError, RuntimeError, ValueError):
        path = _directory() / f"{name}.json"
        entry = read(path)
        path.touch()
        return entry
    entry = make()
    if path is not None:
        with suppress(OSError):
            _write(path, entry)
            _trim(path.parent)
    return entry


def read(path: Path) -> Entry:
    """The entry whose JSON file is `path`. A damaged one is a ValueError."""
    record, code = json.loads(path.read_bytes()), path.with_suffix(".o").read_bytes()
    if not isinstance(record, dict) or record != _record(path, (code, record.get("manifest"))):
        raise ValueError(f"{path} is damaged, or does not belong to its object file")
    return code, record["manifest"]


def _record(path: Path, entry: Entry) -> dict[str, Any]:
    code, manifest = entry
    digest = hashlib.sha256(json.dumps([path.stem, manifest]).encode() + code)
    return {"sha256": digest.hexdigest(), "manifest": manifest}


def _write(path: Path, entry: Entry) -> None:
    """Readers see whole files only, and a failure leaves no part of one behind."""
    contents = {path.with_suffix(".o"): entry[0], path: json.dumps(_record(path, entry)).encode()}
    with TemporaryDirectory(dir=path.parent) as drafts:
        for target, data in contents.items():
            Path(drafts, target.name).touch(0o600)
            Path(drafts, target.name).write_bytes(data)
        for target in contents:
            Path(drafts, target.name).replace(target)


def _directory() -> Path:
    base = (
        os.environ.get("MSIR_CACHE_DIR")
        or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "msir"
    )
    directory = Path(base) / "objects"
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Whoever can write here can run code in this process.
    if not platform.is_private(directory):
        raise PermissionError(f"{directory} is not private")
    return directory


def _trim(directory: Path) -> None:
    """Drop the entries that have gone unused the longest."""
    files = {path: path.stat() for path in directory.iterdir() if path.suffix in (".o", ".json")}
    excess = sum(status.st_size for status in files.values()) - _MOST_BYTES
    if excess <= 0:
        return
    for path in sorted(files, key=lambda p: files.get(p.with_suffix(".json"), files[p]).st_mtime):
        if excess > 0:
            path.unlink()
            excess -= files[path].st_size
