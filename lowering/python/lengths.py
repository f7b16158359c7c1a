"""Lengths that are known before a library draws any item, so that an excessive one is refused."""

import bisect
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msir.lowering.python import origins
from msir.lowering.python.iterators import check_length
from msir.lowering.python.values import ReplayableIterator, known_length
from msir.runtime.tensor import Tensor

_COUNTS: dict[Any, Callable[[int, int], int]] = {
    itertools.permutations: math.perm,
    itertools.combinations: math.comb,
    itertools.combinations_with_replacement: lambda n, k: math.comb(max(n + k - 1, 0), k),
}
_LAZY_MODULES = ("itertools", "_operator", "msir", bisect.bisect.__module__)
_ONLY_STORE = ("append", "appendleft", "insert", "setdefault", "get", "__init__", "SimpleNamespace")


def check_arguments(function: Any, args: Sequence[Any]) -> None:
    """Refuse a call in which a library would draw every item of a huge range or iterator."""
    sources = [value for value in args if isinstance(value, range | ReplayableIterator)]
    if sources and _may_draw_all(function):
        for source in sources:
            check_length(source)


def _may_draw_all(function: Any) -> bool:
    if any(function is kind for kind in (Tensor, itertools.product, *_COUNTS)):
        return True
    is_lazy = function is reversed or function is functools.partial
    is_record = isinstance(function, type) and not origins.is_library(function.__module__)
    return not (
        is_lazy
        or is_record
        or origins.module_of(function).partition(".")[0] in _LAZY_MODULES
        or getattr(function, "__name__", "") in _ONLY_STORE
    )


def of_result(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> float:
    """Return the length of the iterator that `itertools` made of `args`, or 0 if it is unknown."""
    if origins.module_of(function) != "itertools" or not args:
        return 0
    lengths = list(map(known_length, args))
    if function is itertools.zip_longest:
        return max(lengths)
    if function is itertools.accumulate:
        return lengths[0]
    if function is itertools.product:
        count: float = math.prod(lengths) ** min(kwargs.get("repeat", 1), 64)
        return count
    if function in _COUNTS:
        size = int(lengths[0])
        taken = kwargs.get("r", args[1] if args[1:] else None)
        # For more items the count itself would take long to compute, and a lower bound is enough.
        return int(_COUNTS[function](min(size, 10_000), size if taken is None else taken))
    return 0
