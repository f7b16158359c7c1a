"""What printed modules need beside `support`. They get copies, so the same rules hold here."""

import json
import string
from typing import Any

import numpy as np


def checked(array: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    array = np.asarray(array, order="C")
    if array.shape != shape or array.dtype != dtype:
        raise TypeError(
            f"expected {np.dtype(dtype)} of shape {shape}, got {array.dtype} of shape {array.shape}"
        )
    return array


def aligned_bytes(size: int) -> Any:
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :]


def blocks(extent: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, extent, step)]


def strided(array: Any, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    """A view of an array in row-major order, with its offset and strides counted in elements."""
    size = array.itemsize
    memory = np.ascontiguousarray(array).view(f"V{size}")
    return np.ndarray(shape, array.dtype, memory, offset * size, [s * size for s in strides])


def repeated(x: Any, shape: tuple[int, ...]) -> Any:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, shape))


def masked(condition: Any, x: Any) -> Any:
    """`np.where(condition, x, 0)`, on the bits: `where` pays for each branch that it mispredicts."""
    return (np.asarray(x).view(f"u{x.itemsize}") * condition).view(x.dtype)


def blended(condition: Any, a: Any, b: Any) -> Any:
    """`np.where(condition, a, b)`, on the bits."""
    first, second = (np.asarray(x).view(f"u{x.itemsize}") for x in (a, b))
    bits = (first ^ second) * condition
    bits ^= second
    return bits.view(a.dtype)


def load_weights(path: str) -> dict[str, Any]:
    """The arrays of a safetensors file, by name."""
    with open(path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = file.read()
    header.pop("__metadata__", None)
    kinds = {"F": "float", "BF": "bfloat", "I": "int", "U": "uint", "C": "complex", "BOOL": "bool"}
    weights = {}
    for name, entry in header.items():
        kind = entry["dtype"].rstrip(string.digits)
        dtype = kinds[kind] + entry["dtype"][len(kind) :]
        weights[name] = np.frombuffer(data[slice(*entry["data_offsets"])], dtype).reshape(
            entry["shape"]
        )
    return weights
