"""The arrays and weights that `ms-opt` reads and writes."""

import io
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from msir.dialects.dtypes import BF16, Array


def write(path: str | None, data: bytes) -> None:
    """Write all of `data` or nothing. Without a path it goes to standard output."""
    if path is None or path == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
        return
    target = Path(path).resolve()
    if os.path.exists(path) and not os.path.isfile(path):
        Path(path).write_bytes(data)
        return
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        draft.write_bytes(data)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        draft.unlink(missing_ok=True)


def read_array(path: str) -> Array:
    with open(path, "rb") as file:
        try:
            array: Array = np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, EOFError, MemoryError) as error:
            raise ValueError(f"{path} is not a whole .npy file: {error}") from None
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def write_arrays(path: str, arrays: Sequence[Array]) -> None:
    buffer = io.BytesIO()
    np.savez(
        buffer,
        *(array.astype(np.float32) if array.dtype == BF16.numpy else array for array in arrays),
    )
    write(path, buffer.getvalue())


def read_weights(path: str) -> dict[str, Array]:
    os.stat(path)
    try:
        return dict(safetensors.load_file(path))
    except SafetensorError as error:
        raise ValueError(f"{path} is not a whole safetensors file: {error}") from None


def write_weights(path: str, weights: Mapping[str, Array]) -> None:
    write(
        path,
        safetensors.save({name: np.asarray(array, order="C") for name, array in weights.items()}),
    )
