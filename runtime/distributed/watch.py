"""Waiting for other processes, so that a wait which can never end becomes an error.

Operations that pair up, such as the collectives of one group, form a *channel*, and each process
counts those that it has entered. A process that has waited for a second tells the others what for,
with its counts, and so does one that ends. Waits that lead in a circle, or to a process that has
ended, are a deadlock however old the reports are: none of those processes can have moved since.
"""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

_SPINNING_SECONDS = 0.002
_LONGEST_NAP = 0.005
_PATIENCE_SECONDS = 1.0
_REPORT, _QUESTION, _ANSWER = range(3)


class CommunicationError(RuntimeError):
    """The processes disagree, or one waits for another that will never come."""


class Wait(NamedTuple):
    """For all of `peers` to enter operation `number` of a channel."""

    what: str
    channel: Hashable
    number: int
    peers: Sequence[int]


class _Report(NamedTuple):
    counts: Mapping[Hashable, int]
    wait: Wait | None
    """None if the process has ended."""


class Watch:
    """`communicator` spans all processes, and carries nothing else."""

    def __init__(self, communicator: Any) -> None:
        self._communicator, self.rank, self.size = (
            communicator,
            communicator.Get_rank(),
            communicator.Get_size(),
        )
        self.counts = Counter[Hashable]()
        self.answer: Callable[[Any], Any] = lambda question: None
        """What this process tells another that asks."""
        self._others = [rank for rank in range(self.size) if rank != self.rank]
        self._reports: dict[int, _Report] = {}
        self._questions: list[tuple[int, Mapping[Hashable, int], Any]] = []
        self._answers: dict[int, Any] = {}
        self._in_flight: list[Any] = []

    def enter(self, what: str, channel: Hashable, peers: Sequence[int]) -> Wait:
        self.counts[channel] += 1
        return Wait(what, channel, self.counts[channel], peers)

    def post(self, request: Any) -> None:
        """Keep a send alive until it is done."""
        self._in_flight = [*(old for old in self._in_flight if not old.Test()), request]

    def until(self, is_done: Callable[[], Any], wait: Wait | None = None) -> Any:
        """The first true result of `is_done`. Without a `wait`, the others are sure to come."""
        start, has_reported = time.perf_counter(), False
        while not (result := is_done()):
            waited = time.perf_counter() - start
            if waited < _SPINNING_SECONDS:
                continue
            self._listen(wait)
            if wait is not None and waited > _PATIENCE_SECONDS:
                if not has_reported:
                    self._report(wait)
                has_reported = True
                self._check()
            time.sleep(min(waited / 20, _LONGEST_NAP))
        return result

    def ask(self, question: Any) -> dict[int, Any]:
        """The answer of each other process, once it has come as far as this one."""
        self._answers = {}
        for rank in self._others:
            self.post(
                self._communicator.isend((_QUESTION, self.rank, (self.counts, question)), rank)
            )
        self.until(lambda: len(self._answers) == len(self._others))
        return self._answers

    def end(self) -> None:
        """Wait for all processes to end."""
        self._report(None)
        self.until(
            lambda: all(
                rank in self._reports and self._reports[rank].wait is None for rank in self._others
            )
        )

    def final_counts(self, rank: int) -> Mapping[Hashable, int]:
        return self._reports[rank].counts

    def flush(self) -> None:
        for request in self._in_flight:
            request.Wait()

    def _report(self, wait: Wait | None) -> None:
        report = self._reports[self.rank] = _Report(dict(self.counts), wait)
        for rank in self._others:
            self.post(self._communicator.isend((_REPORT, self.rank, report), rank))

    def _listen(self, wait: Wait | None) -> None:
        while (message := self._communicator.improbe()) is not None:
            kind, rank, body = message.recv()
            if kind == _REPORT:
                self._reports[rank] = body
            elif kind == _QUESTION:
                self._questions.append((rank, *body))
            else:
                self._answers[rank] = body
        for asked in [*self._questions]:
            rank, counts, question = asked
            # The operation in hand may belong to a step that the other process has finished.
            if wait is None or wait.number > counts.get(wait.channel, 0):
                self._questions.remove(asked)
                self.post(
                    self._communicator.isend((_ANSWER, self.rank, self.answer(question)), rank)
                )

    def _check(self) -> None:
        paths, seen = [[self.rank]], {self.rank}
        for path in paths:
            waiting = self._reports[path[-1]].wait
            assert waiting is not None
            for peer in waiting.peers:
                report = self._reports.get(peer)
                if report is None or report.counts.get(waiting.channel, 0) >= waiting.number:
                    continue
                if report.wait is None or peer in path:
                    raise CommunicationError(self._explained([*path, peer]))
                if peer not in seen:
                    seen.add(peer)
                    paths.append([*path, peer])

    def _explained(self, path: Sequence[int]) -> str:
        waits = [(rank, self._reports[rank].wait) for rank in path]
        steps = [
            f"rank {rank} waits for rank {following} in {wait.what}"
            for (rank, wait), following in zip(waits, path[1:])
            if wait is not None
        ]
        return ", and ".join(steps) + (", but that has ended" if waits[-1][1] is None else "")
