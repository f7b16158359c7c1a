"""One step of an optimizer, on whole Parameters or on this process's part of each."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from msir import ops
from msir.runtime.functions.collectives import all_gather
from msir.runtime.shards import part_of
from msir.runtime.tensor import Tensor


class Step:
    """Iterating gives the `members`, and then finishes.

    Each member has a Parameter, its gradient, its rate, and its item of each state.
    """

    def __init__(self, members: Sequence[tuple[Any, ...]], is_sharded: bool) -> None:
        self._wholes = [member[0] for member in members] if is_sharded else []
        self.members = members
        if is_sharded:
            self.members = [(part_of(p).copy(), part_of(g), *rest) for p, g, *rest in members]

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        yield from self.members
        self.finish()

    def finish(self) -> None:
        """Give every process the parts that the others have updated."""
        pairs = [(whole, member[0]) for whole, member in zip(self._wholes, self.members)]
        for dtype in dict.fromkeys(whole.dtype for whole, _ in pairs):
            _gather([pair for pair in pairs if pair[0].dtype is dtype])


def _gather(pairs: Sequence[tuple[Tensor, Tensor]]) -> None:
    rows = all_gather(ops.concat([part for _, part in pairs])[None])
    for (whole, part), end in zip(pairs, accumulate(part.size for _, part in pairs)):
        elements = rows[:, end - part.size : end].reshape(-1)[: whole.size]
        ops.assign(whole, elements.reshape(whole.shape))
