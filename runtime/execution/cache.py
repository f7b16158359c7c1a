"""Object code on disk. Whatever goes wrong with it only costs a compilation."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_MOST_BYTES = 256 << 20
_DIGEST_BYTES = hashlib.sha256().digest_size


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    name = hashlib.sha256(key.encode()).digest()
    path = None
    with suppress(OSError, RuntimeError):
        path = _directory() / f"{name.hex()}.o"
        stored = path.read_bytes()
        digest, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(name + code).digest() == digest:
            path.touch()
            return code
    code = make()
    if path is not None:
        with suppress(OSError):
            with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".o", delete=False) as file:
                file.write(hashlib.sha256(name + code).digest() + code)
            os.replace(file.name, path)
            _trim(path.parent)
    return code


def _directory() -> Path:
    base = (
        os.environ.get("MSIR_CACHE_DIR")
        or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "msir"
    )
    directory = Path(base) / "objects"
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = directory.stat()
    # Whoever can write here can run code in this process.
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise PermissionError(f"{directory} is not private")
    return directory


def _trim(directory: Path) -> None:
    """Drop what has gone unused the longest."""
    entries = [
        (entry.stat(), entry.path) for entry in os.scandir(directory) if entry.name.endswith(".o")
    ]
    excess = sum(status.st_size for status, _ in entries) - _MOST_BYTES
    for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime) if excess > 0 else ():
        if excess > 0:
            os.unlink(path)
            excess -= status.st_size
