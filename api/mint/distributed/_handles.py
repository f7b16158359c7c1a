"""What an asynchronous collective returns."""

from collections import deque

from msir import ops
from msir.dialects.diagnostics import refusal
from msir.runtime.functions import collectives as c
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import current_graph


class Work:
    def wait(self) -> None:
        """The collective had finished when it returned."""


Route = tuple[int, int, str]
"""The sender, the tag and the group of a message."""

_posted: dict[Route, deque["Receipt"]] = {}


def _posted_on(route: Route) -> deque["Receipt"]:
    """The receives that have begun and not ended. A graph has its own."""
    if (graph := current_graph()) is None:
        return _posted.setdefault(route, deque())
    return graph.once((Receipt, route), deque)


def _current_block() -> object:
    graph = current_graph()
    return graph and graph.block


class Receipt(Work):
    """A receive happens at `wait`, so that two processes may each begin one and then send.

    The receives of one route take their messages in the order in which they began.
    """

    def __init__(self, tensor: Tensor, route: Route) -> None:
        self._tensor, self._route, self._queue = tensor, route, _posted_on(route)
        self._block = _current_block()
        self._queue.append(self)

    def wait(self) -> None:
        while self in self._queue:
            if self._queue[0]._block is not _current_block():
                error = NotImplementedError(
                    "an irecv must end in the branch or loop where it began"
                )
                raise refusal(error, "call its wait() earlier")
            target = self._queue.popleft()._tensor
            ops.assign(target, c.receive(target.shape, target.dtype, *self._route))
