"""Samplers, which decide the order in which the rows of a source are read."""

import copy
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from msir.dataset._rows import check_count

__all__ = [
    "BuiltinSampler",
    "DistributedSampler",
    "IterSampler",
    "PKSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Shuffle",
    "SubsetRandomSampler",
    "SubsetSampler",
    "WeightedRandomSampler",
]


class Shuffle(str, Enum):  # noqa: UP042
    FALSE = "false"
    ADAPTIVE = "adaptive"
    GLOBAL = "global"
    PARTIAL = "partial"
    FILES = "files"
    INFILE = "infile"


def shuffle_mode(shuffle: bool | Shuffle | None) -> Shuffle:
    if isinstance(shuffle, Shuffle):
        return shuffle
    if not isinstance(shuffle, int | np.bool_ | None):
        raise TypeError(f"shuffle must be a bool or a Shuffle, got {shuffle!r}")
    return Shuffle.GLOBAL if shuffle or shuffle is None else Shuffle.FALSE


@dataclass(frozen=True)
class Population:
    """The rows that a sampler chooses from."""

    size: int
    labels: Callable[[str], Sequence[Any]]
    """The class of each row, given the name of the column that holds it."""

    def subset(self, indices: Sequence[int]) -> "Population":
        def labels(column: str) -> list[Any]:
            every = self.labels(column)
            return [every[at] for at in indices]

        return Population(len(indices), labels)


class BuiltinSampler:
    """The base of samplers. A sampler that has a child chooses from what the child chose."""

    num_samples: int | None = None
    child_sampler: "BuiltinSampler | None" = None

    def __init__(self, num_samples: int | None = None) -> None:
        self.num_samples = num_samples
        self.__post_init__()

    def __post_init__(self) -> None:
        check_count("num_samples", self.num_samples or 0, 0)

    def add_child(self, sampler: "BuiltinSampler") -> None:
        if self.child_sampler is not None:
            raise RuntimeError("this sampler already has a child")
        self.child_sampler = sampler

    def get_child(self) -> "BuiltinSampler | None":
        return self.child_sampler

    def get_num_samples(self) -> int | None:
        inner = self.child_sampler.get_num_samples() if self.child_sampler else None
        return min(filter(None, [self.num_samples, inner]), default=None)

    def is_shuffled(self) -> bool:
        return self._shuffles() or bool(self.child_sampler and self.child_sampler.is_shuffled())

    def is_sharded(self) -> bool:
        return bool(self.child_sampler and self.child_sampler.is_sharded())

    def _shuffles(self) -> bool:
        return False

    def _choose(self, rows: Population, generator: np.random.Generator) -> Iterable[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def _own_count(self, rows: Population) -> int:
        return sum(1 for _ in self._limited(rows, np.random.default_rng(0)))

    def _limited(self, rows: Population, generator: np.random.Generator) -> Iterator[int]:
        return map(int, itertools.islice(self._choose(rows, generator), self.num_samples or None))

    def _indices(self, rows: Population, generator: np.random.Generator) -> Iterator[int]:
        if self.child_sampler is None:
            return self._limited(rows, generator)
        chosen = list(self.child_sampler._indices(rows, generator))
        return (chosen[at] for at in self._limited(rows.subset(chosen), generator))

    def _count(self, rows: Population) -> int:
        if self.child_sampler is not None:
            rows = rows.subset(list(self.child_sampler._indices(rows, np.random.default_rng(0))))
        return self._own_count(rows)


class Sampler(BuiltinSampler):
    """The base of a program's samplers, whose `__iter__` gives indices below `dataset_size`."""

    dataset_size = 0

    def __iter__(self) -> Iterator[int]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def reset(self) -> None:
        """Called after each epoch."""

    def _choose(self, rows: Population, generator: np.random.Generator) -> Iterable[Any]:
        self.dataset_size = rows.size
        yield from itertools.islice(self, self.num_samples or None)
        self.reset()

    def _limited(self, rows: Population, generator: np.random.Generator) -> Iterator[int]:
        return map(int, self._choose(rows, generator))

    def _own_count(self, rows: Population) -> int:
        # A sampler may count its epochs, so a copy is run.
        counted = copy.copy(self)
        counted.dataset_size = rows.size
        return sum(1 for _ in itertools.islice(counted, self.num_samples or None))


class _Replayed:
    """The items of an iterator, kept for every epoch."""

    def __init__(self, iterator: Iterator[Any]) -> None:
        (self._start,) = itertools.tee(iterator, 1)

    def __iter__(self) -> Iterator[Any]:
        return copy.copy(self._start)


def rereadable(source: Any) -> Any:
    """Built-in iterators are single-use. A user-defined one may restart in `__iter__`."""
    is_pythons = type(source).__module__ in ("builtins", "itertools")
    return _Replayed(source) if isinstance(source, Iterator) and is_pythons else source


class IterSampler(BuiltinSampler):
    """The indices that any iterable gives."""

    def __init__(self, sampler: Iterable[int], num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.sampler = rereadable(sampler)

    def _choose(self, rows: Population, generator: np.random.Generator) -> Iterable[Any]:
        yield from self.sampler


@dataclass
class SequentialSampler(BuiltinSampler):
    start_index: int | None = None
    num_samples: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("start_index", self.start_index or 0, 0)

    def _choose(self, rows: Population, generator: np.random.Generator) -> Iterable[Any]:
        return range(self.start_index or 0, rows.size)


@dataclass
class RandomSampler(BuiltinSampler):
    replacement: bool = False
    num_samples: int | None = None
    shuffle: Shuffle = Shuffle.GLOBAL

    def _shuffles(self) -> bool:
        return shuffle_mode(self.shuffle) is not Shuffle.FALSE

    def _own_count(self, rows: Population) -> int:
        wanted = self.num_samples or rows.size
        return wanted if self.replacement else min(wanted, rows.size)

    def _choose(self, rows: Population, generator: np.random.Generator) -> Iterable[Any]:
        if self.replacement:
            return generator.integers(rows.size, size=self._own_count(rows))
        return generator.permutation(rows.size) if self._shuffles() else range(rows.size)


@dataclass
class DistributedSampler(BuiltinSampler):
    """Every `num_shards`-th row. Shards have equal lengths, so the last may wrap around.

    With an `offset`, the first row goes to the shard of that number and no row is repeated.
    """

    num_shards: int
    shard_id: int
    shuffle: bool | Shuffle = True
    num_samples: int | None = None
    offset: int = -1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.shard_id < self.num_shards:
            raise ValueError(
                f"shard_id must be from 0 to below num_shards, got {self.shard_id} of {self.num_shards}"
            )
        if self.offset > self.num_shards:
            raise ValueError(f"offset cannot exceed num_shards, got {self.offset}")

    def is_sharded(self) -> bool:
        return self.num_shards > 1 or super().is_sharded()

    def _shuffles(self) -> bool:
        return shuffle_mode(self.shuffle) is not Shuffle.FALSE

    def _choose(self, rows: Population, generator: np.random.Generator) -> Iterable[Any]:
        order = generator.permutation(rows.size) if self._shuffles() else np.arange(rows.size)
        if self.offset >= 0:
            return order[(self.shard_id - self.offset) % self.num_shards :: self.num_shards]
        padded_size = math.ceil(rows.size / self.num_shards) * self.num_shards
        return np.resize(order, padded_size)[self.shard_id :: self.num_shards]


@dataclass
class SubsetSampler(BuiltinSampler):
    indices: Any
    num_samples: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.indices = list(self.indices) if isinstance(self.indices, Iterable) else [self.indices]
        for index in self.indices:
            check_count("an index", index, 0)

    def _choose(self, rows: Population, generator: np.random.Generator) -> Iterable[Any]:
        if (last := max(self.indices, default=-1)) >= rows.size:
            raise IndexError(f"the sampler asks for row {last}, but there are {rows.size}")
        return generator.permutation(self.indices) if self._shuffles() else iter(self.indices)


class SubsetRandomSampler(SubsetSampler):
    def _shuffles(self) -> bool:
        return True


@dataclass
class WeightedRandomSampler(BuiltinSampler):
    """Draws at most as many rows as the source has, each in proportion to its weight."""

    weights: Any
    num_samples: int | None = None
    replacement: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        weights = np.asarray(self.weights, np.float64)
        if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
            raise ValueError("weights must be finite, not negative and not all 0")

    def _shuffles(self) -> bool:
        return True

    def _choose(self, rows: Population, generator: np.random.Generator) -> Iterable[Any]:
        weights = np.asarray(self.weights, np.float64).ravel()
        if len(weights) > rows.size:
            raise ValueError(f"there are {len(weights)} weights for {rows.size} rows")
        count = min(self.num_samples or rows.size, rows.size)
        if not self.replacement and count > np.count_nonzero(weights):
            raise ValueError(
                f"drawing {count} rows without replacement needs as many weights above 0"
            )
        return iter(
            generator.choice(len(weights), count, self.replacement, weights / weights.sum())
        )


@dataclass
class PKSampler(BuiltinSampler):
    """`num_val` rows of each class. A class with fewer repeats them."""

    num_val: int
    num_class: int | None = None
    shuffle: bool = False
    class_column: str = "label"
    num_samples: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("num_val", self.num_val)
        if self.num_class is not None:
            raise NotImplementedError("PKSampler takes every class, so num_class must be None")

    def _shuffles(self) -> bool:
        return self.shuffle

    def _choose(self, rows: Population, generator: np.random.Generator) -> Iterable[Any]:
        members = defaultdict(list)
        for at, label in enumerate(rows.labels(self.class_column)):
            members[label].append(at)
        classes = [members[label] for label in sorted(members)]
        if self.shuffle:
            generator.shuffle(classes)
        for indices in classes:
            yield from np.resize(generator.permutation(indices), self.num_val)


def as_sampler(sampler: Any, num_samples: int | None = None) -> BuiltinSampler:
    if isinstance(sampler, BuiltinSampler):
        return sampler
    if isinstance(sampler, int | np.integer):
        return SubsetSampler([sampler], num_samples)
    if not isinstance(sampler, Iterable | Sized):
        raise TypeError(f"a sampler must be a Sampler or give indices, got {sampler!r}")
    return IterSampler(sampler, num_samples)  # type: ignore[arg-type]


def check_shards(num_shards: int | None, shard_id: int | None) -> None:
    if (num_shards is None) != (shard_id is None):
        raise ValueError("num_shards and shard_id go together")
    if num_shards is not None and shard_id is not None:
        DistributedSampler(num_shards, shard_id)


def select_sampler(
    num_samples: int | None,
    sampler: Any,
    shuffle: bool | Shuffle | None,
    num_shards: int | None,
    shard_id: int | None,
) -> BuiltinSampler:
    """The sampler that the common arguments of a source describe."""
    check_shards(num_shards, shard_id)
    if sampler is not None:
        has_own_limit = isinstance(sampler, BuiltinSampler) and num_samples is not None
        if shuffle is not None or num_shards is not None or has_own_limit:
            raise ValueError("a sampler leaves no choice of shuffle, num_shards or num_samples")
        return as_sampler(sampler, num_samples)
    mode = shuffle_mode(shuffle)
    if num_shards is not None and shard_id is not None:
        return DistributedSampler(num_shards, shard_id, mode, num_samples)
    if mode is Shuffle.FALSE:
        return SequentialSampler(num_samples=num_samples)
    return RandomSampler(num_samples=num_samples, shuffle=mode)
