"""The collectives, on NumPy arrays. Eager mode and every back end call `communicate`."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from msir.runtime.distributed.buckets import Array, Buckets
from msir.runtime.distributed.watch import CommunicationError
from msir.runtime.distributed.world import Group, World, group_size, world


class Request(NamedTuple):
    """The attributes of a `loop.collective`."""

    kind: str
    group: str
    reduction: str = ""
    peer: int | None = None
    tag: int = 0

    def described(self, arrays: Sequence[Array]) -> str:
        name = "all_reduce" if self.kind == "start" else self.kind
        details = [self.reduction, f"bucket {self.tag}" * (self.kind == "start")]
        details += [] if self.peer is None else [f"rank {self.peer}"]
        return f"{name}({', '.join(filter(None, [*map(_type_of, arrays), *details]))})"


def _type_of(array: Array) -> str:
    return f"{array.dtype.name}{list(array.shape)}"


def communicate(
    attributes: Mapping[str, Any], sources: Sequence[Array], targets: Sequence[Array]
) -> None:
    """Fill `targets`. Nothing of `sources` is read after this returns."""
    request, job = Request(**attributes), world()
    sources = [np.asarray(source, order="C") for source in sources]
    _check(request, sources, targets, group_size(request.group))
    dense = [np.asarray(target, order="C") for target in targets]
    if job is None:
        _alone(request, sources, dense)
    else:
        with job.lock:
            _together(job, job.group(request.group), request, sources, dense)
    for target, filled in zip(targets, dense):
        if filled is not target:
            target[...] = filled


def _check(request: Request, sources: Sequence[Array], targets: Sequence[Array], size: int) -> None:
    if request.peer is not None and not 0 <= request.peer < size:
        raise ValueError(f"the group '{request.group}' has no rank {request.peer}")
    if request.kind in ("all_gather", "reduce_scatter", "all_to_all"):
        (x,), (y,) = sources, targets
        whole, part = (y, x) if request.kind == "all_gather" else (x, y)
        is_cut = request.kind == "all_to_all" or whole.size == part.size * size
        if not is_cut or x.dtype != y.dtype or not whole.ndim or len(whole) % size:
            raise ValueError(f"{request.described(sources)} does not fit {size} process(es)")


_held: dict[Any, list[Any]] = {}
"""What a process on its own has sent or started."""


def _alone(request: Request, sources: Sequence[Array], targets: Sequence[Array]) -> None:
    key = request.kind in ("start", "finish"), request.group, request.tag
    if request.kind in ("send", "start"):
        _held.setdefault(key, []).append([source.copy() for source in sources])
        sources = [np.zeros_like(target) for target in targets]
    elif request.kind in ("receive", "finish"):
        if not _held.get(key):
            raise CommunicationError(f"{request.described(targets)} would wait for ever")
        sources = _held[key].pop(0)
        _check_received(request, sources, targets)
    for source, target in zip(sources, targets):
        target[...] = source.reshape(target.shape)


def _check_received(request: Request, sent: Sequence[Array], targets: Sequence[Array]) -> None:
    if (types := [*map(_type_of, sent)]) != [*map(_type_of, targets)]:
        raise CommunicationError(f"{request.described(targets)} was sent {', '.join(types)}")


@cache
def _buckets(job: World) -> Buckets:
    return Buckets(job.mpi.Query_thread() == job.mpi.THREAD_MULTIPLE)


def _summed_as(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """MPI has no floats of 16 bits."""
    return np.dtype(np.float32) if dtype.name in ("float16", "bfloat16") else dtype


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _together(
    job: World, group: Group, request: Request, sources: Sequence[Array], targets: Sequence[Array]
) -> None:
    communicator, peer, topic = group.communicator, request.peer or 0, (group.name, request.tag)
    if request.kind not in ("send", "receive", "finish"):
        job.rendezvous(group, request.described(sources))
    match request.kind:
        case "send":
            job.send(group.ranks[peer], topic, sources)
            targets[0][...] = 0
        case "receive":
            sent = job.receive(group.ranks[peer], topic, request.described(targets))
            _check_received(request, sent, targets)
            targets[0][...] = sent[0]
        case "broadcast":
            for source, target in zip(sources, targets):
                target[...] = source
                communicator.Bcast(_bytes(target), peer)
        case "all_gather" | "all_to_all":
            exchange = (
                communicator.Allgather if request.kind == "all_gather" else communicator.Alltoall
            )
            exchange(_bytes(sources[0]), _bytes(targets[0]))
        case "start":
            memory = _buckets(job).filled(topic, sources, _summed_as(sources[0].dtype))
            operation = getattr(job.mpi, request.reduction.upper())
            _buckets(job).begin(topic, communicator.Iallreduce(job.mpi.IN_PLACE, memory, operation))
        case "finish":
            _buckets(job).finish(topic, targets)
        case "all_reduce" | "reduce" | "reduce_scatter":
            _reduce(job, communicator, request, sources[0], targets[0])


def _reduce(job: World, communicator: Any, request: Request, x: Array, y: Array) -> None:
    dtype, operation = _summed_as(x.dtype), getattr(job.mpi, request.reduction.upper())
    total = y if y.dtype == dtype else np.empty(y.shape, dtype)
    if request.reduction in ("min", "max") and dtype.kind == "f":
        # MPI's own extremes drop a NaN or keep it, by the order of their operands.
        everything = np.empty((communicator.Get_size(), *x.shape), dtype)
        communicator.Allgather(x.astype(dtype), everything)
        whole = getattr(everything, request.reduction)(0)
        is_part = request.kind == "reduce_scatter"
        total[...] = (
            np.split(whole, communicator.Get_size())[communicator.Get_rank()] if is_part else whole
        )
    else:
        combine = (
            communicator.Reduce_scatter_block
            if request.kind == "reduce_scatter"
            else communicator.Allreduce
        )
        combine(x.astype(dtype, copy=False), total, operation)
    if request.kind == "reduce" and communicator.Get_rank() != request.peer:
        y[...] = 0
    elif total is not y:
        y[...] = total


def gather_objects(value: Any, name: str) -> list[Any]:
    """The `value` of each process of a group, as pickle carries it."""
    if (job := world()) is None:
        return [value]
    with job.lock:
        job.rendezvous(group := job.group(name), "an exchange of objects")
        return [*group.communicator.allgather(value)]
