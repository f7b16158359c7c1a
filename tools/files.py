"""The arrays and weights that `ms-opt` reads and writes."""

import io
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from safetensors import numpy as safetensors

from msir.dialects.diagnostics import hint
from msir.dialects.dtypes import BF16, Array, spec_of_array, tensor_type
from msir.dialects.ge.unknowns import compatible, without_symbols
from msir.dialects.signature import Slot
from msir.runtime.files import read_safetensors, write_whole


def write(path: str | None, data: bytes) -> None:
    """Write `data` atomically. Without a path it goes to standard output."""
    if path is None or path == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
    else:
        write_whole(path, data)


def read(path: str | None) -> bytes:
    """A file, or standard input."""
    data = sys.stdin.buffer.read() if path is None else Path(path).read_bytes()
    if not data:
        raise ValueError(f"{path or 'standard input'} is empty")
    return data


def read_array(path: str) -> Array:
    data = read(path)
    if not data.startswith(np.lib.format.MAGIC_PREFIX[: len(data)]):
        if data.startswith(b"PK"):
            raise ValueError(f"{path} is a .npz archive; give each array as a .npy file")
        raise ValueError(f"{path} is not a .npy file")
    try:
        array: Array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except Exception as error:
        # A damaged header also raises the errors of Python's tokenizer and parser.
        raise ValueError(
            f"{path} is not a whole .npy file of numbers: {' '.join(str(error).split())}"
        ) from None
    array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    try:
        spec_of_array(array)
    except TypeError as error:
        raise TypeError(f"{path}: {error}") from None
    return array


def storable(array: Array) -> Array:
    """NumPy's files have no bfloat16, so it is stored as float32."""
    return array.astype(np.float32) if array.dtype.name == BF16.storage else array


def write_arrays(path: str, arrays: Sequence[Array]) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, *map(storable, arrays))
    write(path, buffer.getvalue())


def read_weights(path: str) -> dict[str, Array]:
    if not Path(path).is_file() or not Path(path).stat().st_size:
        # This raises the same errors as for any other missing or empty input.
        read(path)
    try:
        return read_safetensors(path)[0]
    except ValueError as error:
        raise ValueError(f"{path} is not a whole safetensors file: {error}") from None


def write_weights(path: str, weights: Mapping[str, Array]) -> None:
    contiguous = {name: np.asarray(array, order="C") for name, array in weights.items()}
    write(path, safetensors.save(contiguous))


def arguments_for(
    slots: Sequence[Slot],
    inputs: Sequence[Array],
    weights: Mapping[str, Array],
    paths: Sequence[str] = (),
) -> list[Array]:
    """An array for each slot. `paths` name the inputs in messages."""
    if (count := sum(slot.weight is None for slot in slots)) != len(inputs):
        raise ValueError(f"the function takes {count} --input, got {len(inputs)}")
    supply, arrays = iter(zip(paths or [f"input {n}" for n in range(count)], inputs)), []
    for spec, weight, _ in slots:
        if weight is None:
            name, array = next(supply)
            if spec.dtype is BF16 and array.dtype == np.float32:
                array = array.astype(BF16.numpy)
        elif weight in weights:
            name, array = f"the weight '{weight}'", weights[weight]
        else:
            raise hint(
                ValueError(f"the weight '{weight}' is missing"),
                "write it with --save-weights, and give it with --weights",
            )
        found = spec_of_array(array)
        if not compatible(found, without_symbols(spec)):
            raise ValueError(
                f"{name} is a {tensor_type(found)}, but the function takes a {tensor_type(spec)}"
            )
        arrays.append(array)
    return arrays
