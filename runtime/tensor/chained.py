"""Chained assignment: `t[i][j] = v` writes to `t`, though `row = t[i]; row[j] = v` does not.

Both forms make the same calls, so only source positions tell them apart: in the first, the reads
and the write start at the same line and column. Each result of indexing records the reads that
led to it, and a write to it is propagated through those that belong to the write's own target.
"""

import weakref
from functools import lru_cache
from itertools import takewhile
from types import CodeType, FrameType
from typing import Any, NamedTuple

from msir.dialects.diagnostics import refusal
from msir.runtime.binding import implementations


class Read(NamedTuple):
    """One evaluation of `base[key]`. The reference is weak, so `x = x[perm]` frees the old `x`."""

    base: weakref.ref[Any]
    key: Any
    code: CodeType
    offset: int
    writes_back: bool
    """Whether a write reaches `base` even from another statement, as MindSpore has it for `t[i]`
    with a Tensor `i` of rank 0."""


Chain = tuple[Read, ...]


def extended(chain: Chain, base: object, key: Any, frame: FrameType, writes_back: bool) -> Chain:
    """The chain of `base[key]`, where `chain` is that of `base`."""
    read = Read(weakref.ref(base), key, frame.f_code, frame.f_lasti, writes_back)
    # Offsets increase within an expression, so a chain does not grow from iteration to iteration.
    if chain and chain[-1].code is read.code and chain[-1].offset < read.offset:
        return (*chain, read)
    return (read,)


def write(target: object, chain: Chain, key: Any, value: Any, frame: FrameType) -> None:
    """`target[key] = value`, as `frame` is executing it. `chain` is that of `target`."""
    if not chain:
        implementations["__setitem__"](target, key, value)
        return
    reads = list(takewhile(lambda read: _is_in_target(read, frame), reversed(chain)))[::-1]
    implementations["__setitem__"](target, key, value)
    # The intermediate results of `t[i][j][k]` are already freed, so they are read again.
    bases: list[tuple[object, Any]] = []
    for read in reads:
        base = read.base()
        if base is None and bases:
            base = implementations["__getitem__"](*bases[-1])
        if base is not None:
            bases.append((base, read.key))
    for base, base_key in reversed(bases):
        implementations["__setitem__"](base, base_key, target)
        target = base


def _is_in_target(read: Read, frame: FrameType) -> bool:
    if read.writes_back:
        return True
    if read.code is not frame.f_code:
        return False
    line, column = _source_start(read.code, read.offset)
    if (line, column) != _source_start(read.code, frame.f_lasti):
        return False
    if column is None:
        raise refusal(
            RuntimeError(
                "cannot tell whether this is a chained assignment such as t[i][j] = v, "
                "because Python keeps no column numbers"
            ),
            "write t[i, j] = v, or run Python without -X no_debug_ranges and PYTHONNODEBUGRANGES",
        )
    return True


@lru_cache(maxsize=1024)
def _source_start(code: CodeType, offset: int) -> tuple[int | None, int | None]:
    line, _, column, _ = list(code.co_positions())[offset // 2]
    return line, column
