"""Files: writing one so that it is never seen half written, and reading one of weights."""

import os
import secrets
import shutil
from collections.abc import Callable
from errno import EACCES
from pathlib import Path

from msir.dialects.dtypes import Array
from msir.dialects.numpy_dtypes import numpy_dtype

_MINIFLOATS = ("F4", "F6_", "F8_")


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """Write all of `data`, or leave what was there. Links are followed, and permissions kept."""
    if os.path.exists(path) and not os.path.isfile(path):
        # A device or a pipe cannot be replaced.
        Path(path).write_bytes(data)
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".msir-{secrets.token_hex(8)}")
    try:
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(EACCES, os.strerror(EACCES))
        try:
            draft.write_bytes(data)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


class UnsupportedDType(ValueError):
    """A valid file holds a tensor whose elements msir cannot compute with."""

    def __init__(self, name: str, dtype: str) -> None:
        super().__init__(f"the tensor '{name}' has the dtype {dtype}, which msir does not support")


def read_safetensors(
    path: str | os.PathLike[str], is_wanted: Callable[[str], bool] = lambda name: True
) -> tuple[dict[str, Array], dict[str, str]]:
    """The wanted arrays and the metadata of a file. One that is not whole is a ValueError."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(os.fspath(path), framework="np") as file:
            names = list(filter(is_wanted, file.keys()))
            for name in names:
                if (dtype := file.get_slice(name).get_dtype()).startswith(_MINIFLOATS):
                    raise UnsupportedDType(name, dtype)
                if dtype == "BF16":
                    # The library asks NumPy for this dtype by name.
                    numpy_dtype("bfloat16")
            return {name: file.get_tensor(name) for name in names}, file.metadata() or {}
    except (SafetensorError, TypeError, AttributeError) as error:
        raise ValueError(str(error)) from None
