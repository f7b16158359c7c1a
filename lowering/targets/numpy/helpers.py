"""What printed modules need beside `support`. They get copies, so the same rules hold here."""

import json
import string
from typing import Any

import numpy as np

from msir.runtime.support import aligned_bytes


def checked(array: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    array = np.asarray(array, order="C")
    if array.shape != shape or array.dtype != dtype:
        raise TypeError(
            f"expected {np.dtype(dtype)} of shape {shape}, got {array.dtype} of shape {array.shape}"
        )
    return array


def stack_up(sizes: list[int], below: list[list[int]], arena: list[Any]) -> list[Any]:
    """Memory for buffers, each of which starts where those `below` it end. `arena` is reused."""
    starts: list[int] = []
    for others in below:
        starts.append(-(-max((starts[at] + sizes[at] for at in others), default=0) // 64) * 64)
    needed = max(start + size for start, size in zip(starts, sizes))
    if not arena or len(arena[0]) < needed:
        arena[:] = [aligned_bytes(needed)]
    return [arena[0][start : start + size] for start, size in zip(starts, sizes)]


def blocks(extent: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, extent, step)]


def strided(array: Any, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    """A view of an array in row-major order, with its offset and strides counted in elements."""
    if 0 in shape:
        return np.empty(shape, array.dtype)
    size = array.itemsize
    memory = np.ascontiguousarray(array).view(f"V{size}")
    return np.ndarray(shape, array.dtype, memory, offset * size, [s * size for s in strides])


def repeated(x: Any, shape: tuple[int, ...]) -> Any:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, shape))


def long_sum(x: Any, axes: tuple[int, ...]) -> Any:
    """A sum of float32 that does not drift: only short runs of the first axis are plain sums."""
    along_rows = axes == (x.ndim - 1,) and x.flags.c_contiguous
    if along_rows and x.shape[-1] <= 1 << 15 < x.size:
        ones, parts = np.ones(4096, x.dtype), (x[..., run] for run in blocks(x.shape[-1], 4096))
        return sum(np.vecdot(part, ones[: part.shape[-1]]) for part in parts)
    # Along a row NumPy sums pairwise, though some versions only within each of their buffers.
    if along_rows and x.shape[-1] <= 1 << 19:
        return x.sum(-1)
    x = x.transpose(*axes, *(axis for axis in range(x.ndim) if axis not in axes))
    count, front = len(x) // 256, tuple(range(len(axes)))
    runs, rest = x[: count * 256].reshape(count, 256, *x.shape[1:]), x[None, count * 256 :]
    return np.float32(runs.sum(1).sum(front, np.float64) + rest.sum(1).sum(front, np.float64))


def row_sums(x: Any, ones: Any) -> Any:
    """`x.sum(-1)` by BLAS, which is three times as fast."""
    length = len(ones)
    # A dot product keeps more partial sums than a matrix product, but takes longer to start.
    if length >= 128 and x.strides[-1] == x.itemsize:
        return np.vecdot(x, ones)
    if x.flags.c_contiguous:
        return (x.reshape(-1, length) @ ones).reshape(x.shape[:-1])
    return x @ ones if x.ndim == 2 and x.flags.f_contiguous else x.sum(-1)


def masked(condition: Any, x: Any) -> Any:
    """`np.where(condition, x, 0)`, on the bits: `where` pays for each branch that it mispredicts."""
    return (np.asarray(x).view(f"u{x.itemsize}") * condition).view(x.dtype)


def blended(condition: Any, a: Any, b: Any) -> Any:
    """`np.where(condition, a, b)`, on the bits unless the condition starts with long runs."""
    start = np.asarray(condition).flat[:1024]
    if np.count_nonzero(start[1:] != start[:-1]) * 64 < len(start):
        return np.where(condition, a, b)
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


def communicate(request: dict[str, Any], sources: list[Any], targets: list[Any]) -> None:
    """A module that has collectives needs msir, for their state."""
    from msir.runtime.distributed import collectives

    collectives.communicate(request, sources, targets)
