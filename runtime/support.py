"""What running IR needs beyond NumPy's own functions.

The `numpy` back end copies these functions into the modules that it prints, so each may use
only the imports below and other functions of this file.
"""

import builtins
import math
import string
from typing import Any

import numpy as np


def aligned_bytes(size: int) -> Any:
    """Memory that starts on a cache line."""
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :]


def quotient(a: Any, b: Any) -> Any:
    """Division, which for integers truncates."""
    if np.result_type(a, b).kind not in "iu":
        return np.divide(a, b)
    return np.floor_divide(a - np.fmod(a, b), b)


def power(a: Any, b: Any) -> Any:
    """`a ** b`. A negative power of an integer truncates."""
    if np.result_type(a, b).kind != "i":
        # With a scalar exponent NumPy takes short cuts, which are wrong at -0.0 and -inf.
        if np.any(b == 0.5):
            a, b = map(np.array, np.broadcast_arrays(a, b))
        return np.power(a, b)
    return np.power(a, np.where(b < 0, b & 1, b)) * ((b >= 0) | (a == 1) | (a == -1))


def difference(a: Any, b: Any) -> Any:
    """`a - b`, for bools too."""
    return np.not_equal(a, b) if np.result_type(a, b).kind == "b" else np.subtract(a, b)


def erf(x: Any) -> Any:
    x = np.asarray(x)
    values = map(math.erf, x.astype(np.float64).ravel().tolist())
    return np.fromiter(values, np.float64, x.size).reshape(x.shape).astype(x.dtype)


def cast(x: Any, dtype: Any) -> Any:
    """`x` in another dtype. Floats reach the integers by way of int64, and then wrap around."""
    x, dtype = np.asarray(x), np.dtype(dtype)
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        x = x.real
    if x.dtype.kind not in "biu" and dtype.kind in "iu" and dtype not in (np.int32, np.uint64):
        x = x.astype(np.int64)
    return x.astype(dtype)


def combiner(name: str) -> Any:
    return {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}[name]


def scatter(target: Any, rows: Any, updates: Any, combine: str, wraps: bool = False) -> None:
    """`target` is in row-major order."""
    if not target.size:
        return
    if wraps:
        rows = rows.astype(np.int64, copy=False) % target.shape[-2]
    if rows.ndim == 2:
        items, height, width = target.shape
        rows = np.clip(rows.astype(np.int64), 0, height - 1) + np.arange(items)[:, None] * height
        target, rows, updates = target.reshape(-1, width), rows.ravel(), updates.reshape(-1, width)
    if len(rows) == 1:
        row = min(max(rows[0], 0), len(target) - 1)
        target[row] = updates[0] if combine == "set" else combiner(combine)(target[row], updates[0])
        return
    rows = np.clip(rows.astype(np.int64, copy=False), 0, len(target) - 1)
    if combine == "set":
        rows, last = np.unique(rows[::-1], return_index=True)
        target[rows] = updates[::-1][last]
    else:
        # `at` is many times faster on one axis.
        width = target.shape[1]
        places = rows[:, None] * width + np.arange(width)
        combiner(combine).at(target.reshape(-1), places.reshape(-1), updates.reshape(-1))


def scan(x: Any, axis: int, combine: str, reverse: bool) -> Any:
    """Narrow floats are added and multiplied in float64."""
    is_rounded = x.dtype.kind not in "biuc" and combine in ("add", "mul")
    steps = np.flip(x, axis) if reverse else x
    totals = combiner(combine).accumulate(steps, axis, np.float64 if is_rounded else x.dtype)
    return (np.flip(totals, axis) if reverse else totals).astype(x.dtype, copy=False)


def sort_keys(x: Any) -> Any:
    """Integers that compare as the elements do. Both zeros get one, and so do all NaNs."""
    if x.dtype.kind in "biu":
        return x
    integer = np.dtype(f"i{x.itemsize}")
    bits, infinity = x.view(integer), np.array(np.inf, x.dtype).view(integer)
    size = np.minimum(bits & np.iinfo(integer).max, infinity + 1)
    return np.where((bits < 0) & (size <= infinity), -size, size)


def sort_order(x: Any, count: int, descending: bool) -> Any:
    """The positions of the first `count` elements of each row, in a stable sort."""
    keys, length = ~sort_keys(x) if descending else sort_keys(x), x.shape[-1]
    if not x.size or not 0 < 4 * count < length:
        if keys.itemsize != 4 or length >= 2**31:
            return np.argsort(keys, kind="stable")[..., :count].astype(np.int64, copy=False)
        # With its position each key is unique, so NumPy's faster unstable sort will do.
        pairs = keys.astype(np.int64) << 31 | np.arange(length)
        return np.sort(pairs)[..., :count] & 2**31 - 1
    last = np.partition(keys, count - 1)[..., count - 1 : count]
    chosen = keys <= last
    if np.count_nonzero(chosen) > count * last.size:
        ties, room = keys == last, count - np.count_nonzero(keys < last, -1, keepdims=True)
        chosen &= ~ties | (np.cumsum(ties, -1) <= room)
    places = (np.flatnonzero(chosen) % length).reshape(*x.shape[:-1], count)
    order = np.argsort(np.take_along_axis(keys, places, -1), kind="stable")
    return np.take_along_axis(places, order, -1).astype(np.int64, copy=False)


def push(heap: list[Any], stack: Any, item: Any) -> int:
    heap.append((int(stack), item.copy()))
    return len(heap)


def pop(heap: list[Any], stack: Any) -> tuple[Any, ...]:
    return (*heap[int(stack) - 1], True) if 0 < stack <= len(heap) else (0, 0, False)


def dtype_name(array: Any) -> str:
    return str(array.dtype.name.title().replace("Uint", "UInt").replace("Bfloat", "BFloat"))


def tensor_repr(array: Any) -> str:
    """What MindSpore's `repr` of a Tensor shows."""
    is_float = "float" in array.dtype.name
    if array.ndim == 0:
        value = f"{float(array):g}" if is_float else str(array)
    elif array.size == 0:
        value = ""
    else:
        digits = 8 if array.itemsize > 2 else 4
        value = np.array2string(
            array.astype(np.float64) if is_float else array,
            max_line_width=120,
            separator=", ",
            threshold=36 if array.ndim > 1 else 1024,
            formatter={"float_kind": lambda x: f"{x:{digits + 7}.{digits}e}"},
        )
    gap = "\n" if array.ndim > 1 else " "
    return f"Tensor(shape={list(array.shape)}, dtype={dtype_name(array)}, value={gap}{value})"


def tensor_format(array: Any, spec: str) -> str:
    if not spec:
        return str(array)
    return format(array.item() if array.size == 1 else array, spec)


def render(template: str, values: Any) -> str:
    """Fill in the format of a Print or an Assert."""
    text = []
    for literal, field, spec, conversion in string.Formatter().parse(template):
        text.append(literal)
        if field is None:
            continue
        value = values[int(field)]
        if conversion is None:
            text.append(tensor_format(value, spec or ""))
            continue
        if conversion == "n":
            value = value.item()
        elif conversion == "r":
            value = tensor_repr(value)
        elif conversion == "p" and value.ndim:
            gap = "\n" if value.ndim > 1 else " "
            value = (
                f"Tensor(shape={list(value.shape)}, dtype={dtype_name(value)}, value={gap}{value})"
            )
        else:
            value = str(value)
        text.append(format(value, spec or ""))
    return "".join(text)


def failure(error: str, message: str, where: Any) -> Exception:
    """The exception of a failed Assert. `where` lists (file, line, column), callers last."""
    kind = getattr(builtins, error.partition("#")[0], None)
    if not isinstance(kind, type) or not issubclass(kind, Exception):
        kind = RuntimeError
    # These cannot be made from a message alone.
    if issubclass(kind, UnicodeError | ExceptionGroup):
        kind = RuntimeError
    exception: Exception = kind(message)
    for file, line, column in where:
        exception.add_note(f"at {file}:{line}:{column}")
    return exception
