"""Tandem repeats: the stretches of a sequence in which one pattern follows itself."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import heapify, heappop, heappush
from typing import NamedTuple

import numpy as np

_NEIGHBOURS = 4
"""A period is found if one of its items occurs at most this often in it."""


class Run(NamedTuple):
    """Each item from `start` to `stop` equals the one `period` further on, if that is inside."""

    start: int
    stop: int
    period: int

    @property
    def repeated(self) -> int:
        """How many items its whole periods have, beyond the first period."""
        return ((self.stop - self.start) // self.period - 1) * self.period


def tandem_repeats(items: Sequence[int], least: int) -> list[Run]:
    """Disjoint runs that each repeat at least `least` items. Those that repeat most are chosen."""
    queue = [(-run.repeated, run.period, run) for run in _runs(items, least)]
    heapify(queue)
    is_free, chosen = np.ones(len(items), np.bool_), []
    while queue:
        *_, run = heappop(queue)
        if is_free[run.start : run.stop].all():
            is_free[run.start : run.stop] = False
            chosen.append(run)
            continue
        for start, stop in _stretches(is_free[run.start : run.stop], 2 * run.period):
            part = Run(run.start + start, run.start + stop, run.period)
            if part.repeated >= least:
                heappush(queue, (-part.repeated, part.period, part))
    return chosen


def _runs(items: Sequence[int], least: int) -> Iterator[Run]:
    places: dict[int, list[int]] = defaultdict(list)
    periods = set[int]()
    for at, item in enumerate(items):
        periods.update(at - earlier for earlier in places[item][-_NEIGHBOURS:])
        places[item].append(at)
    array = np.array(items)
    for period in periods:
        for start, stop in _stretches(array[:-period] == array[period:], max(period, least)):
            if (run := Run(start, stop + period, period)).repeated >= least:
                yield run


def _stretches(flags: np.ndarray, shortest: int) -> list[list[int]]:
    """The start and the end of each stretch of true flags that is at least that long."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    found: list[list[int]] = edges[edges[:, 1] - edges[:, 0] >= shortest].tolist()
    return found
