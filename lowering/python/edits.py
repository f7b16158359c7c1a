"""The difference between two snapshots of a container, as an edit that touches nothing else."""

from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from msir.lowering.python.objects import BOOKKEEPING
from msir.lowering.python.values import same


class Edit(NamedTuple):
    apply: Callable[[Any, Sequence[Any]], None]
    """Edits a container. It takes `items`, or the values that they stand for at run time."""
    items: Sequence[Any]


def edit_between(container: Any, old: Any, new: Any) -> Edit:
    """Return the edit that takes `container` from the snapshot `old` to the snapshot `new`."""
    if isinstance(container, np.ndarray):
        return _of_array(old, new)
    if isinstance(container, dict):
        return _of_dict(old, new)
    if isinstance(container, set):
        return _of_set(old, new)
    return _of_deque(old, new) if isinstance(container, deque) else _of_list(old, new)


def _of_array(old: np.ndarray, new: np.ndarray) -> Edit:
    # Bytes tell -0.0 from 0.0, and take a NaN for itself.
    before, after = (
        np.frombuffer(array.tobytes(), np.uint8).reshape(*new.shape, new.itemsize)
        for array in (old, new)
    )
    changed = (before != after).any(axis=-1)

    def apply(array: np.ndarray, _: Sequence[Any]) -> None:
        # A read-only view changes through the writable array that shares its memory.
        if array.flags.writeable:
            np.copyto(array, new, where=changed)

    return Edit(apply, ())


def _of_dict(old: dict[Any, Any], new: dict[Any, Any]) -> Edit:
    positions = {key: at for at, key in enumerate(old)}
    removed, written, last = [key for key in old if key not in new], [], -1
    for key in new:
        if key in BOOKKEEPING:
            continue
        if positions.get(key, -1) > last:
            last = positions[key]
            if same(old[key], new[key]):
                continue
        else:
            # From the first key that is new or out of order, each goes to the end.
            last = len(old)
            removed += [key] * (key in old)
        written.append(key)

    def apply(mapping: dict[Any, Any], items: Sequence[Any]) -> None:
        # The methods of a subclass have already had their effects.
        base: Any = OrderedDict if isinstance(mapping, OrderedDict) else dict
        for key in removed:
            if key not in BOOKKEEPING and dict.__contains__(mapping, key):
                base.__delitem__(mapping, key)
        for key, item in zip(written, items):
            base.__setitem__(mapping, key, item)

    return Edit(apply, [new[key] for key in written])


def _of_set(old: frozenset[Any], new: frozenset[Any]) -> Edit:
    kept = {item: item for item in new}
    removed = {item for item in old if not (item in kept and same(item, kept[item]))}

    def apply(target: set[Any], items: Sequence[Any]) -> None:
        set.difference_update(target, removed)
        set.update(target, items)

    return Edit(apply, list(new - (old - removed)))


def _shared_prefix(old: Sequence[Any], new: Sequence[Any]) -> int:
    differing = (at for at, pair in enumerate(zip(old, new)) if not same(*pair))
    return next(differing, min(len(old), len(new)))


def _of_list(old: Sequence[Any], new: Sequence[Any]) -> Edit:
    if len(old) == len(new):
        written = [at for at, pair in enumerate(zip(old, new)) if not same(*pair)]

        def assign(target: list[Any], items: Sequence[Any]) -> None:
            for at, item in zip(written, items):
                list.__setitem__(target, at, item)

        return Edit(assign, [new[at] for at in written])
    start = _shared_prefix(old, new)
    if start == len(old):
        return Edit(list.extend, new[start:])
    kept = _shared_prefix(old[start:][::-1], new[start:][::-1])
    span = slice(start, len(old) - kept)
    return Edit(
        lambda target, items: list.__setitem__(target, span, items), new[start : len(new) - kept]
    )


def _of_deque(old: Sequence[Any], new: Sequence[Any]) -> Edit:
    """Drop items from both ends, and append others."""
    head = next((at for at, item in enumerate(old) if new and same(item, new[0])), len(old))
    kept = _shared_prefix(old[head:], new)
    tail = len(old) - head - kept

    def apply(target: deque[Any], items: Sequence[Any]) -> None:
        for drop in (*[deque.popleft] * head, *[deque.pop] * tail):
            drop(target)
        deque.extend(target, items)

    return Edit(apply, new[kept:])
