"""The ZIP archive of a `.pt2` file. Its pickles, such as the sample inputs, are never opened."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects.diagnostics import hint
from msir.dialects.dtypes import Array
from msir.lowering.importers.core.files import FilePath, foreign_kind
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.torch.traced import Size, Traced
from msir.runtime.execution.memory import check_fits

LARGEST_JSON = 1 << 28
"""In bytes. A model of ten thousand nodes has about a tenth of this."""

DTYPES = {
    1: t.U8, 2: t.I8, 3: t.I16, 4: t.I32, 5: t.I64, 6: t.F16, 7: t.F32, 8: t.F64, 12: t.BOOL,
    13: t.BF16, 28: t.U16, 34: t.U32, 35: t.U64,
}  # fmt: skip
_STRIDED = 7
_PROGRAM = "models/model.json"
_OTHER_ARCHIVES = {
    "constants.pkl": "a TorchScript module",
    "data.pkl": "a checkpoint from torch.save, which holds no graph",
    "serialized_exported_program.json": "in an older format, whose weights are pickled",
    "data/weights/model.pt": "in an older format, whose weights are pickled",
}


def size_of(entry: Mapping[str, Any]) -> Size:
    return int(entry["as_int"]) if "as_int" in entry else str(entry["as_expr"]["expr_str"])


def example_of(entry: Mapping[str, Any]) -> Any:
    """The value that a size or a number had for the example inputs. One from data has none."""
    ((_, value),) = (
        (entry["as_expr"]["hint"] or {"": None}) if "as_expr" in entry else entry
    ).items()
    return value


def record_of(meta: Mapping[str, Any]) -> Traced:
    """The device is left out: a program for any device computes the same on the CPU."""
    if (code := meta["dtype"]) not in DTYPES:
        kind = "complex numbers" if code in (9, 10, 11) else f"the dtype with the code {code}"
        raise unsupported(f"a tensor of {kind}")
    if meta["layout"] != _STRIDED:
        raise unsupported("a sparse tensor")
    shape, strides = (tuple(map(size_of, meta[key])) for key in ("sizes", "strides"))
    return Traced(DTYPES[code], shape, strides, size_of(meta["storage_offset"]))


class Archive:
    """`label` starts each message about a fault of the file."""

    def __init__(self, path: FilePath) -> None:
        self.label = f"{os.fspath(path)} is not an exported PyTorch program"
        if (kind := foreign_kind(path)) != "a ZIP archive":
            raise ValueError(f"{self.label}: it is {kind or 'of another format'}")
        try:
            self._zip = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, NotImplementedError):
            raise ValueError(f"{self.label}: it is a ZIP archive that is cut short") from None
        names = self._zip.namelist()
        marks = (name for name in names if name.rpartition("/")[2] == "archive_format")
        self._root = next(marks, "").removesuffix("archive_format")
        self._bytes_read = 0
        self._blobs: dict[str, bytes] = {}
        self._arrays: dict[tuple[str, Traced], Array] = {}
        for ending, kind in _OTHER_ARCHIVES.items():
            if any(ending in (name, name.partition("/")[2]) for name in names):
                raise self._refused(kind)
        if self._root + _PROGRAM not in names:
            is_compiled = any("/aotinductor/" in name for name in names)
            raise self._refused(
                "machine code from AOTInductor" if is_compiled else "a ZIP archive of other files"
            )

    def _refused(self, kind: str) -> ValueError:
        self.close()
        error = ValueError(f"{self.label}: it is {kind}")
        return hint(error, "write the file with torch.export.save of PyTorch 2.13")

    def close(self) -> None:
        self._zip.close()

    def _read(self, name: str, most: int | None = None) -> bytes:
        try:
            entry = self._zip.getinfo(self._root + name)
        except KeyError:
            raise ValueError(f"{self.label}: it lacks {name}") from None
        if most is not None and entry.file_size > most:
            raise ValueError(
                f"{self.label}: its {name} has {entry.file_size:,} bytes, and the limit is {most:,}"
            )
        self._bytes_read += entry.file_size
        check_fits(self._bytes_read, "this model")
        try:
            return self._zip.read(entry)
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
            raise ValueError(f"{self.label}: its {name} is corrupt: {error}") from None

    def _json(self, name: str) -> Any:
        data = self._read(name, LARGEST_JSON)
        try:
            return json.loads(data)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{self.label}: its {name} is not valid JSON: {error}") from None

    def program(self) -> Any:
        if self._read("byteorder", 16) != b"little":
            raise unsupported("a file from a big-endian machine")
        return self._json(_PROGRAM)

    def tensors(self) -> dict[str, Array]:
        """The weights and the constants by name. Tied weights are one array."""
        return {
            name: self._tensor(name, f"data/{folder}/{entry['path_name']}", entry)
            for folder in ("weights", "constants")
            for name, entry in self._json(f"data/{folder}/model_{folder}_config.json")[
                "config"
            ].items()
        }

    def _tensor(self, name: str, path: str, entry: Mapping[str, Any]) -> Array:
        if entry["use_pickle"]:
            raise unsupported(
                f"the pickled object '{name}'",
                "unpickling could run code from the file; export a model of plain tensors",
            )
        dtype, shape, strides, offset = record = record_of(entry["tensor_meta"])
        if (path, record) not in self._arrays:
            if path not in self._blobs:
                self._blobs[path] = self._read(path)
            data, size = self._blobs[path], dtype.numpy.itemsize
            last = offset + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
            if min(offset, 0, *shape, *strides) < 0 or (
                prod(shape) and (last + 1) * size > len(data)
            ):
                raise ValueError(f"{self.label}: the data of '{name}' is cut short or missing")
            check_fits(prod(shape) * size, f"the weight '{name}'")
            self._arrays[path, record] = (
                np.ndarray(shape, dtype.numpy, data, offset * size, [n * size for n in strides])
                if prod(shape)
                else np.empty(shape, dtype.numpy)
            )
        return self._arrays[path, record]
