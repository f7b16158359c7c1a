"""Parameters of which each process holds one part, such as the state of a parallel optimizer."""

from collections.abc import Sequence
from itertools import count
from math import prod
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from msir.dialects.dtypes import Array, Shape
from msir.runtime.distributed.watch import CommunicationError
from msir.runtime.distributed.world import group_rank, group_size, world
from msir.runtime.functions import shape as shapes
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor

_numbers = count()
_held = WeakValueDictionary[int, Parameter]()


class Shard(NamedTuple):
    shape: Shape
    """That of the whole."""
    number: int
    """It names the whole in every process, since all make their shards in one order."""
    version: Parameter
    """The parts belong together where this is equal."""


def part_of(x: Tensor) -> Tensor:
    """This process's equal part of the elements of `x`. The last parts end in zeros."""
    length = -(-x.size // group_size())
    part = x.reshape(x.size)[group_rank() * length :][:length]
    return shapes.pad(part, [(0, length - part.size)])


def mark_as_shard(part: Parameter, shape: Shape, version: Parameter) -> Parameter:
    job, number = world(), next(_numbers)
    assert job is not None
    part._shard, _held[number], job.watch.answer = Shard(shape, number, version), part, _parts
    return part


def shard_of(value: Any) -> Shard | None:
    return value._shard if isinstance(value, Parameter) else None


def fitted_to(parameter: Tensor, value: Tensor) -> Tensor:
    """`value`, or its part if it is the whole of which `parameter` is a shard."""
    shard = shard_of(parameter)
    is_whole = shard and not shard_of(value) and value.shape == shard.shape
    return part_of(value) if is_whole else value


def _parts(numbers: Sequence[int]) -> list[tuple[Array, list[int]]] | None:
    """A compiled call may be waiting, and may later write in place, so this only peeks."""
    parts = [_held.get(number) for number in numbers]
    found = [(part, shard) for part in parts if part is not None and (shard := shard_of(part))]
    if len(found) < len(parts):
        return None
    return [(part._peek().copy(), shard.version._peek().tolist()) for part, shard in found]


def wholes(parameters: Sequence[Parameter]) -> list[Array]:
    """One process may call this alone: the others answer while they wait for it."""
    shards = [shard for shard in map(shard_of, parameters) if shard]
    if not shards or (job := world()) is None:
        return []
    numbers = [shard.number for shard in shards]
    with job.lock:
        answers = job.watch.ask(numbers) | {job.rank: _parts(numbers)}
    versions = {repr([version for _, version in parts or ()]) for parts in answers.values()}
    if len(versions) > 1:
        raise CommunicationError("the processes' optimizers differ, or are at different steps")
    by_shard = zip(*(answers[rank] for rank in sorted(answers)))
    return [
        np.concatenate([part for part, _ in parts])[: prod(shard.shape)].reshape(shard.shape)
        for shard, parts in zip(shards, by_shard)
    ]
