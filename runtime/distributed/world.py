"""This process's place in the job, its groups, and how the job ends."""

import atexit
import hashlib
import os
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from msir.dialects.diagnostics import hint
from msir.runtime.distributed.launch import process_count
from msir.runtime.distributed.watch import CommunicationError, Wait, Watch

WORLD_GROUPS = ("hccl_world_group", "nccl_world_group", "mccl_world_group")
WORLD = WORLD_GROUPS[0]
_FORWARDING_SECONDS = 0.2


class Group(NamedTuple):
    name: str
    ranks: tuple[int, ...]
    """The rank in the world of each member."""
    communicator: Any

    @property
    def channel(self) -> tuple[str, str]:
        return "group", self.name


class World:
    def __init__(self) -> None:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            remedy = "install msir[mpi], and an MPI such as the package mpich"
            raise hint(ImportError(f"several processes need mpi4py: {error}"), remedy) from None
        if MPI.COMM_WORLD.Get_size() != process_count():
            mixed = CommunicationError("mpi4py and the launcher belong to different kinds of MPI")
            raise hint(mixed, "start the job with the mpiexec of the MPI that mpi4py loads")
        self.mpi, self.watch = MPI, Watch(MPI.COMM_WORLD.Dup())
        self.rank: int = self.watch.rank
        self.lock = threading.RLock()
        """Held for each operation, so that those of two threads cannot interleave."""
        self._point_to_point = MPI.COMM_WORLD.Dup()
        self._inbox: dict[Any, list[Any]] = {}
        whole = Group(WORLD, tuple(range(self.watch.size)), MPI.COMM_WORLD.Dup())
        self._groups = dict.fromkeys(WORLD_GROUPS, whole)
        machine = MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED)
        self.local_ranks: list[int] = machine.allgather(self.rank)
        self.process = os.getpid()
        atexit.register(self._end)

    def group(self, name: str) -> Group:
        if name not in self._groups:
            raise ValueError(f"rank {self.rank} is in no group '{name}'")
        return self._groups[name]

    def create_group(self, name: str, ranks: Sequence[int]) -> None:
        """Only its members need to call this."""
        members = tuple(sorted(ranks))
        if len({*members}) != len(members) or not {*members} <= {*range(self.watch.size)}:
            raise ValueError(f"a group needs ranks below {self.watch.size}, each once, got {ranks}")
        if name in self._groups and self._groups[name].ranks != members:
            raise ValueError(f"there is a group '{name}' already")
        if name in self._groups or self.rank not in members:
            return
        with self.lock:
            for member in members:
                self.send(member, ("create", name), members)
            for member in members:
                if self.receive(member, ("create", name), f"create_group('{name}')") != members:
                    raise CommunicationError(f"rank {member} gives the group '{name}' other ranks")
            whole = self._groups[WORLD].communicator
            communicator = whole.Create_group(whole.Get_group().Incl(members))
            self._groups[name] = Group(name, members, communicator)

    def destroy_group(self, name: str) -> None:
        if name in WORLD_GROUPS:
            raise ValueError("the group of all processes cannot be destroyed")
        if name in self._groups:
            self._groups.pop(name).communicator.Free()

    def send(self, rank: int, topic: Any, payload: Any) -> None:
        self.watch.counts["sent", self.rank, rank, topic] += 1
        self.watch.post(self._point_to_point.isend((self.rank, topic, payload), rank))

    def receive(self, rank: int, topic: Any, what: str) -> Any:
        self.watch.counts[received := ("received", rank, self.rank, topic)] += 1
        wait = Wait(what, ("sent", *received[1:]), self.watch.counts[received], [rank])
        return self.watch.until(lambda: self._collect().get((rank, topic)), wait).pop(0)

    def _collect(self) -> dict[Any, list[Any]]:
        while (message := self._point_to_point.improbe()) is not None:
            sender, topic, payload = message.recv()
            self._inbox.setdefault((sender, topic), []).append(payload)
        return self._inbox

    def rendezvous(self, group: Group, what: str) -> None:
        """Wait for all of `group`, and check that `what` they are about to do is the same."""
        mark = int.from_bytes(hashlib.blake2b(what.encode(), digest_size=7).digest())
        extremes, wait = np.array([mark, -mark]), self.watch.enter(what, group.channel, group.ranks)
        request = group.communicator.Iallreduce(self.mpi.IN_PLACE, extremes, self.mpi.MAX)
        self.watch.until(request.Test, wait)
        if extremes.sum():
            calls = dict(zip(group.ranks, group.communicator.allgather(what)))
            other = next(rank for rank, call in calls.items() if call != what)
            raise CommunicationError(
                f"the processes disagree: rank {self.rank} is in {what}, "
                f"and rank {other} in {calls[other]}"
            )

    def abort(self, status: int) -> None:
        """End every process of the job."""
        sys.stdout.flush()
        sys.stderr.flush()
        # The launcher drops the output that it has not yet passed on.
        time.sleep(_FORWARDING_SECONDS)
        self.mpi.COMM_WORLD.Abort(status)

    def _end(self) -> None:
        """Python sets `last_value` when an exception ends the program."""
        if os.getpid() != self.process or self.mpi.Is_finalized():
            return
        if hasattr(sys, "last_value"):
            print(f"rank {self.rank} failed, which ends the job", file=sys.stderr)
            self.abort(1)
        try:
            self.watch.end()
            self._check_all_was_received()
        except BaseException:
            traceback.print_exc(limit=0)
            self.abort(1)
        self.watch.flush()

    def _check_all_was_received(self) -> None:
        for rank in range(self.watch.size):
            sent: dict[Any, int] = dict(self.watch.final_counts(rank))
            for (kind, *route), count in sent.items():
                is_ours = kind == "sent" and route[1] == self.rank
                if is_ours and count > self.watch.counts["received", *route]:
                    raise CommunicationError(
                        f"rank {self.rank} ended without receiving all that rank {rank} sent"
                    )


@cache
def _joined() -> World | None:
    return World() if process_count() > 1 else None


def world() -> World | None:
    """The job, which this joins on first use. A process on its own has none."""
    job = _joined()
    if job is not None and job.process != os.getpid():
        raise CommunicationError("a forked process cannot communicate")
    return job


def joined_world() -> World | None:
    """The job, if this process has joined one."""
    return _joined() if _joined.cache_info().currsize else None


def group_ranks(name: str) -> tuple[int, ...]:
    job = _joined()
    return job.group(name).ranks if job else (0,)


def group_size(name: str = WORLD) -> int:
    return len(group_ranks(name))


def group_rank(name: str = WORLD) -> int:
    job = _joined()
    return job.group(name).ranks.index(job.rank) if job else 0
