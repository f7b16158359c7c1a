"""Eager indexing by Python ints and slices alone, which NumPy does as it stands.

Whatever this declines, a faulty index included, is left to `indexing`, which has the messages.
"""

from functools import lru_cache
from operator import itemgetter
from types import EllipsisType, NoneType
from typing import Any

from msir.dialects.dtypes import Shape, spec_of_array
from msir.dialects.ge.selection import Selection
from msir.runtime import compat
from msir.runtime.compat import Feature
from msir.runtime.functions import promotion
from msir.runtime.tensor import Tensor, over, steps, tape, views
from msir.runtime.tensor.core import active_graph, note_write
from msir.runtime.tensor.storage import Storage, apart_from, frozen
from msir.runtime.tracing import Trace

_BOUNDS = frozenset({int, NoneType})
_ITEMS = _BOUNDS | {EllipsisType}


def _numpy_key(key: Any) -> tuple[Any, ...] | None:
    """It has a `...`, which keeps an array of rank 0 from becoming a scalar."""
    if type(key) is int:
        return key, ...
    items = key if type(key) is tuple else (key,)
    for item in items:
        if type(item) is slice:
            if not {type(item.start), type(item.stop), type(item.step)} <= _BOUNDS:
                return None
        elif type(item) not in _ITEMS:
            return None
    return items if ... in items else (*items, ...)


def read(x: Tensor, key: Any) -> Tensor | None:
    if active_graph.get() is not None or (items := _numpy_key(key)) is None:
        return None
    storage, is_requested = x._storage, compat.is_requested(Feature.VIEWS)
    is_value = not (is_requested and compat.is_enabled(Feature.VIEWS))
    is_watched = Trace.active is not None or (tape.active_tapes() and tape.trackers(storage))
    if is_value and type(storage) is Storage and not is_watched:
        try:
            array = storage.part(itemgetter(items))
        except (IndexError, ValueError):
            return None
        part = over(frozen(array, spec_of_array(array)))
        if is_requested:
            part._is_implicit_copy = True
        return part
    hashable = [(i.start, i.stop, i.step) if type(i) is slice else i for i in items]
    step = _select(tuple(hashable), storage.spec.shape)
    return None if step is None else views.rearranged(x, step)


@lru_cache(maxsize=4096)
def _select(items: tuple[Any, ...], shape: Shape) -> steps.Select | None:
    try:
        key = [slice(*item) if type(item) is tuple else item for item in items]
        return steps.Select(Selection.of(key, shape))
    except (IndexError, ValueError):
        return None


def write(x: Tensor, key: Any, value: Any) -> bool:
    """Whether it has done the write."""
    if active_graph.get() is not None or (items := _numpy_key(key)) is None:
        return False
    storage = x._storage
    if type(value) is float or type(value) is int:
        source = promotion.constant(value, storage.spec.dtype)
    elif isinstance(value, Tensor) and value._storage.spec.dtype is storage.spec.dtype:
        source = value._storage
    else:
        return False
    if tape.active_tapes() and (tape.trackers(storage.root) or tape.trackers(source.root)):
        return False
    elements = source.array()
    try:
        target = storage.writable()
        # A scalar is read before anything is written.
        target[items] = apart_from(target, elements) if elements.ndim else elements
    except (IndexError, ValueError):
        return False
    note_write(x)
    return True
