"""Calling a model that `ms-compile` wrote, through the same functions as a C program."""

import ctypes
import hashlib
import os
import threading
import weakref
from collections.abc import Sequence
from ctypes import CFUNCTYPE, c_char_p, c_int, c_int32, c_int64, c_void_p
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from msir.dialects.numpy_dtypes import numpy_dtype
from msir.runtime.execution import loader, machine
from msir.runtime.execution.host import thread_count
from msir.runtime.execution.memory import Array, Layout
from msir.runtime.execution.native import check_supported

FORMAT, VERSION = "msir compiled model", 1
MOST_AXES = 8


class Failure(IntEnum):
    """What `NAME_run` returns, if not 0."""

    WRONG_INPUT = 1
    OUT_OF_MEMORY = 2
    FAILED_CHECK = 3


class TensorRecord(ctypes.Structure):
    """`msir_tensor`."""

    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * MOST_AXES),
    )


PROTOTYPES = {
    "open": CFUNCTYPE(c_void_p, c_char_p, c_int),
    "run": CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p),
    "reset": CFUNCTYPE(c_int, c_void_p),
    "error": CFUNCTYPE(c_char_p, c_void_p),
    "close": CFUNCTYPE(None, c_void_p),
}
_ERRORS = {
    Failure.WRONG_INPUT: ValueError,
    Failure.OUT_OF_MEMORY: MemoryError,
    Failure.FAILED_CHECK: RuntimeError,
}


class ShippedModel:
    """A function from a list of arrays to a list of arrays. Calls from several threads take turns."""

    def __init__(self, path: Path, manifest: dict[str, Any]) -> None:
        check_supported()
        self.manifest, self._lock = manifest, threading.Lock()
        library = loader.link(_code(path, manifest), [self._name(verb) for verb in PROTOTYPES])
        self._c = {verb: kind(library[self._name(verb)]) for verb, kind in PROTOTYPES.items()}
        weights = path.with_suffix(".safetensors")
        self._model = self._c["open"](os.fsencode(weights), thread_count())
        if not self._model:
            raise ValueError(f"cannot open {weights}: {self._error()}")
        weakref.finalize(self, _close, self._c["close"], self._model, os.getpid(), library)

    def _name(self, verb: str) -> str:
        return f"{self.manifest['prefix']}_{verb}"

    def _error(self) -> str:
        return str(self._c["error"](self._model), "utf-8", "replace")

    def _check(self, status: int) -> None:
        if status:
            raise _ERRORS[Failure(status)](self._error())

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        wanted, results = self.manifest["inputs"], self.manifest["outputs"]
        if len(inputs) != len(wanted):
            names = ", ".join(port["name"] for port in wanted)
            raise TypeError(f"the model takes {len(wanted)} input(s) ({names}), got {len(inputs)}")
        arrays = [np.asarray(array, order="C") for array in inputs]
        records = (TensorRecord * len(arrays))(*map(_record, arrays, wanted))
        outputs = (TensorRecord * len(results))()
        with self._lock:
            self._check(self._c["run"](self._model, records, outputs))
            return [*map(_copied, outputs, results)]

    def reset(self) -> None:
        """Give the state, such as a key-value cache, the values that it was compiled with."""
        with self._lock:
            self._check(self._c["reset"](self._model))


def _code(path: Path, manifest: dict[str, Any]) -> bytes:
    if manifest.get("version") != VERSION:
        found = manifest.get("version")
        raise ValueError(f"{path} has format version {found}, and this msir reads {VERSION}")
    if manifest["target"].partition("-")[0] != machine.host().triple.partition("-")[0]:
        raise ValueError(f"{path} is compiled for {manifest['target']}")
    code = path.with_suffix(".o").read_bytes()
    if hashlib.sha256(code).hexdigest() != manifest["object_sha256"]:
        raise ValueError(f"{path.with_suffix('.o')} is damaged, or does not belong to {path}")
    return code


def _close(close: Any, model: int, process: int, library: loader.Library) -> None:
    """`library` keeps the code mapped until now. The child of a fork has no threads to end."""
    if os.getpid() == process:
        close(model)


def _record(array: Array, port: dict[str, Any]) -> TensorRecord:
    if array.dtype != numpy_dtype(port["dtype"]):
        raise TypeError(f"the input '{port['name']}' must be {port['dtype']}, got {array.dtype}")
    return TensorRecord(array.ctypes.data, port["code"], array.ndim, array.shape[:MOST_AXES])


def _copied(record: TensorRecord, port: dict[str, Any]) -> Array:
    layout = Layout(tuple(record.shape[: record.rank]), numpy_dtype(port["dtype"]))
    array = np.empty(*layout)
    ctypes.memmove(array.ctypes.data, record.data, layout.nbytes)
    return array
