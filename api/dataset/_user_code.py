"""What a pipeline needs to know about a function before it lets workers call it."""

import io
import itertools
import pickle
import random
import zlib
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import suppress
from enum import Enum
from functools import partial
from logging import Logger
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from msir.runtime.functions.random import default_generator

_DEPTH = 7
_ENTRIES = 16
"""How many entries of each container a snapshot looks at."""
_ARRAY_BYTES = 16 << 20
_OBJECTS = 2000
_LENGTH = object()

Snapshot = dict[tuple[Hashable, ...], Any]


class Change(Enum):
    NONE = "none"
    GROWTH = "growth"
    """Only entries were added to containers, as in a cache or a log."""
    MUTATION = "mutation"


def is_builtin(value: Any) -> bool:
    """Whether this is one of msir's transforms, with no function of the program inside it."""
    if isinstance(value, list | tuple):
        return all(map(is_builtin, value))
    if not callable(value):
        return True
    fields = getattr(value, "__dict__", {}).values()
    return type(value).__module__.startswith("msir.dataset.") and all(
        isinstance(field, type) or is_builtin(field) for field in fields
    )


def library_random_state() -> bytes:
    """The state of the global generators of Python and NumPy."""
    return pickle.dumps((random.getstate(), np.random.get_state(legacy=False)))


def snapshot(root: Any) -> Snapshot:
    """The state that `root` can reach, by path, within bounds on depth and size.

    The state of msir's random operators is part of it, since workers cannot share that either.
    """
    found: Snapshot = {(): default_generator.get_state().tolist()}
    waiting: deque[tuple[tuple[Hashable, ...], Any]] = deque([(("root",), root)])
    seen: dict[int, Any] = {}
    hashed_bytes = 0
    while waiting and len(seen) < _OBJECTS:
        path, value = waiting.popleft()
        if isinstance(value, np.ndarray):
            if hashed_bytes + value.nbytes <= _ARRAY_BYTES:
                hashed_bytes += value.nbytes
                found[path] = zlib.crc32(value.tobytes())
            continue
        if isinstance(value, list | dict | set | deque):
            found[*path, _LENGTH] = len(value)
        if (summary := _summary(value)) is not None:
            found[path] = summary
        elif len(path) < _DEPTH and id(value) not in seen:
            seen[id(value)] = value
            waiting += [((*path, key), part) for key, part in _parts(value)]
    return found


def change(before: Snapshot, after: Snapshot) -> Change:
    paths = [path for path in before.keys() & after.keys() if before[path] != after[path]]
    if any(_LENGTH not in path or after[path] < before[path] for path in paths):
        return Change.MUTATION
    return Change.GROWTH if paths else Change.NONE


def _summary(value: Any) -> Any:
    """What stands for a value that has no parts to visit, or None."""
    if isinstance(value, str | bytes | int):
        return value
    if isinstance(value, float | np.generic):
        return repr(value)
    if (
        isinstance(value, np.random.Generator | np.random.RandomState)
        or type(value) is random.Random
    ):
        return pickle.dumps(value)
    if isinstance(value, io.IOBase):
        with suppress(OSError, ValueError):
            if value.readable():
                return value.tell()
    elif isinstance(value, Iterator) and not hasattr(value, "__dict__"):
        # Its position is hidden, so it counts as changed.
        return object()
    return None


def _parts(value: Any) -> list[tuple[Hashable, Any]]:
    if isinstance(value, dict):
        return list(itertools.islice(value.items(), _ENTRIES))
    if isinstance(value, list | tuple | deque):
        return list(enumerate(itertools.islice(value, _ENTRIES)))
    if isinstance(value, partial):
        return list(enumerate([value.func, *value.args, *value.keywords.values()]))
    if isinstance(value, MethodType):
        return [("self", value.__self__), ("function", value.__func__)]
    if isinstance(value, FunctionType):
        return _captured(value)
    if isinstance(value, ModuleType | type | Logger):
        return []
    if type(value).__module__.startswith(("msir.runtime", "threading")):
        return []
    methods = [getattr(type(value), name, None) for name in ("__call__", "__getitem__")]
    return [*getattr(value, "__dict__", {}).items(), *enumerate(methods)]


def _captured(function: FunctionType) -> list[tuple[Hashable, Any]]:
    names, scope = function.__code__.co_names, function.__globals__
    parts: list[tuple[Hashable, Any]] = [(name, scope[name]) for name in names if name in scope]
    for at, cell in enumerate(function.__closure__ or ()):
        with suppress(ValueError):
            parts.append((at, cell.cell_contents))
    return [*parts, ("<defaults>", function.__defaults__)]
