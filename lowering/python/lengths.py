"""Lengths that are known before any item is drawn, so that an excessive one is refused."""

import bisect
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

from xdsl.ir import SSAValue

from msir.dialects import pyfront as py
from msir.lowering.python import origins
from msir.lowering.python.iterators import check_length
from msir.lowering.python.values import (
    MAX_SEQUENCE_LENGTH,
    ReplayableIterator,
    known_length,
    too_long,
)
from msir.runtime.tensor import Tensor

_COUNTS: dict[Any, Callable[[int, int], int]] = {
    itertools.permutations: math.perm,
    itertools.combinations: math.comb,
    itertools.combinations_with_replacement: lambda n, k: math.comb(max(n + k - 1, 0), k),
}
_LAZY_MODULES = ("itertools", "_operator", "msir", bisect.bisect.__module__)
_ONLY_STORE = ("append", "appendleft", "insert", "setdefault", "get", "__init__", "SimpleNamespace")


def check_comprehension(loop: py.For, values: Mapping[Any, Any]) -> None:
    """Refuse nested clauses of a comprehension whose ranges multiply to an excessive length."""
    nest, parent = [loop], loop.parent_op()
    while isinstance(parent, py.For | py.LocalScope):
        nest += [parent] if isinstance(parent, py.For) else []
        parent = parent.parent_op()
    clauses = list(itertools.takewhile(_is_clause, nest))
    if len(clauses) < 2:
        return
    total = math.prod(known_length(values.get(clause.operands[0])) for clause in clauses)
    if total > MAX_SEQUENCE_LENGTH:
        binders = (op for op in clauses[-1].walk() if isinstance(op, py.For | py.Store))
        bound = {op.label for op in binders}
        if all(_is_invariant(clause.operands[0], bound) for clause in clauses[:-1]):
            raise too_long()


def _is_clause(loop: py.For) -> bool:
    last = loop.blocks[0].last_op
    while isinstance(last, py.For | py.If):
        last = last.blocks[0].last_op
    return isinstance(last, py.Append)


def _is_invariant(value: SSAValue, bound: Set[str]) -> bool:
    """Whether `value` is a range, or arithmetic, of constants and of names outside `bound`."""
    op = value.owner
    if isinstance(op, py.Load):
        return op.label not in bound
    if isinstance(op, py.Call):
        callee = op.operands[0].owner
        if not (isinstance(callee, py.Load) and callee.label == "range"):
            return False
    return isinstance(op, py.Constant | py.Binary | py.GetAttr | py.Call) and all(
        _is_invariant(operand, bound) for operand in op.operands
    )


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
