"""The base of readers whose files can only be read from start to end."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from msir.dataset._iteration import Run
from msir.dataset._pipeline import Stage
from msir.dataset._rows import Row, check_count
from msir.dataset._samplers import Shuffle, check_shards, shuffle_mode
from msir.dataset._shuffling import SHUFFLE_BUFFER, shuffled
from msir.dataset._workers import Job, Workers

_OPEN_FILES = 16
"""How many files a global shuffle reads in turn, so that its buffer holds rows of several."""


class _Span(NamedTuple):
    path: str
    start: int = 0
    stop: int | None = None


def _interleaved(streams: Iterator[Iterator[Any]]) -> Iterator[Any]:
    active = deque(itertools.islice(streams, _OPEN_FILES))
    while active:
        stream = active.popleft()
        if (record := next(stream, None)) is None:
            active += itertools.islice(streams, 1)
        else:
            active.append(stream)
            yield record


class StreamDataset(Stage):
    """Rows in the order of the sorted files. Subclasses define `_records` and `_parse`.

    A shard is a run of consecutive rows. Shards have equal lengths, so the last may wrap around.
    """

    _shards_by_file = False

    def __init__(
        self,
        names: Sequence[str],
        files: list[str],
        num_samples: int | None,
        shuffle: bool | Shuffle,
        num_shards: int | None,
        shard_id: int | None,
    ) -> None:
        check_count("num_samples", num_samples or 0, 0)
        check_shards(num_shards, shard_id)
        self._shuffle = shuffle_mode(shuffle)
        if self._shuffle is Shuffle.INFILE:
            raise ValueError(f"{type(self).__name__} shuffles GLOBAL or FILES, not INFILE")
        super().__init__(names, self._rows)
        self.dataset_files, self.num_samples = files, num_samples or None
        self.num_shards, self.shard_id = num_shards or 1, shard_id or 0
        self._unseeded_passes = itertools.count()

    def _records(self, path: str) -> Iterator[Any]:
        raise NotImplementedError

    def _parse(self, path: str, record: Any) -> Row:
        raise NotImplementedError

    @cached_property
    def _lengths(self) -> dict[str, int]:
        return {path: sum(1 for _ in self._records(path)) for path in self.dataset_files}

    def _total(self, files: list[str]) -> int:
        return sum(self._lengths[path] for path in files)

    def _own_files(self) -> list[str]:
        return self.dataset_files[self.shard_id :: self.num_shards]

    def _share(self) -> int:
        if self._shards_by_file:
            return self._total(self._own_files())
        return -(-self._total(self.dataset_files) // self.num_shards)

    def _counted(self) -> int:
        return min(self._share(), self.num_samples or self._share())

    def _spans(self, generator: np.random.Generator) -> Iterator[_Span]:
        files = self._own_files() if self._shards_by_file else list(self.dataset_files)
        if self.is_shuffled():
            generator.shuffle(files)
        if self._shards_by_file or self.num_shards == 1:
            yield from map(_Span, files)
            return
        start, left = self.shard_id * self._share(), self._share()
        for path in itertools.cycle(files):
            if not left:
                return
            if (count := min(self._lengths[path] - start, left)) > 0:
                yield _Span(path, start, start + count)
                left -= count
            start = max(start - self._lengths[path], 0)

    def _read_span(self, span: _Span) -> Iterator[tuple[str, Any]]:
        for record in itertools.islice(self._records(span.path), span.start, span.stop):
            yield span.path, record

    def _rows(self, run: Run) -> Iterable[Row]:
        generator = run.next_pass(self)
        if self.is_sharded() and run.seed is None:
            # Shards must agree on an order, with or without a seed.
            generator = np.random.default_rng(next(self._unseeded_passes))
        streams = map(self._read_span, self._spans(generator))
        if self._shuffle in (Shuffle.FALSE, Shuffle.FILES):
            records: Iterator[Any] = itertools.chain.from_iterable(streams)
        else:
            records = shuffled(_interleaved(streams), self._buffer_size(), generator)
        chosen = itertools.islice(records, self.num_samples)
        # Parsing holds the GIL, so it takes workers only when fused with a transform.
        return Job(chosen, lambda record, at: self._parse(*record), Workers(), run)

    def _buffer_size(self) -> int:
        """It holds a whole file, which may be sorted by class."""
        return max(SHUFFLE_BUFFER, self._first_length)

    @cached_property
    def _first_length(self) -> int:
        return sum(1 for _ in self._records(self.dataset_files[0]))

    def is_shuffled(self) -> bool:
        return self._shuffle is not Shuffle.FALSE

    def is_sharded(self) -> bool:
        return self.num_shards > 1
