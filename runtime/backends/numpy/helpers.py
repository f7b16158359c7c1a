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


def blocks(extent: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, extent, step)]


def strided(array: Any, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    """A view of an array in row-major order, with its offset and strides counted in elements."""
    size = array.itemsize
    memory = np.ascontiguousarray(array).view(f"V{size}")
    return np.ndarray(shape, array.dtype, memory, offset * size, [s * size for s in strides])


def repeated(x: Any, shape: tuple[int, ...]) -> Any:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, shape))


def long_sum(x: Any, axes: tuple[int, ...]) -> Any:
    """A sum of float32 that does not drift: only short runs of the first axis are plain sums."""
    # Along a row NumPy sums pairwise, though some versions only within each of their buffers.
    if axes == (x.ndim - 1,) and x.flags.c_contiguous and x.shape[-1] <= 1 << 19:
        return x.sum(-1)
    x = x.transpose(*axes, *(axis for axis in range(x.ndim) if axis not in axes))
    count, front = len(x) // 256, tuple(range(len(axes)))
    runs, rest = x[: count * 256].reshape(count, 256, *x.shape[1:]), x[None, count * 256 :]
    return np.float32(runs.sum(1).sum(front, np.float64) + rest.sum(1).sum(front, np.float64))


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
