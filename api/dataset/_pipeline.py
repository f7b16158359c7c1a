"""A dataset, and the datasets that can be made from it."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from msir.common._names import refuse_options
from msir.dataset import _batching, _joining
from msir.dataset._batching import BatchInfo, BatchSize, PadInfo
from msir.dataset._iteration import Run, fresh_seed
from msir.dataset._mapping import RowMap
from msir.dataset._reading import Rows, RowStream
from msir.dataset._rows import Columns, Row, as_names, as_tuple, by_name, check_count
from msir.dataset._samplers import DistributedSampler, RandomSampler
from msir.dataset._shuffling import SHUFFLE_BUFFER, shuffled
from msir.dataset._splitting import partition
from msir.dataset._workers import Job, Workers, applied
from msir.dialects.dtypes import Array

__all__ = [
    "BatchDataset",
    "ConcatDataset",
    "Dataset",
    "MapDataset",
    "RepeatDataset",
    "ShuffleDataset",
    "ZipDataset",
    "zip",
]

_TUNING_OPTIONS = ("max_rowsize", "cache", "offload")


def _refuse_others(owner: str, options: dict[str, Any]) -> None:
    if options.get("column_order") is not None:
        raise NotImplementedError(f"{owner} has no 'column_order'; call project() on its result")
    others = {name: value for name, value in options.items() if name not in _TUNING_OPTIONS}
    refuse_options(owner, **others)


class Dataset(RowStream):
    """Rows with named columns. Each method gives a new dataset, and reads no row.

    `rows` gives the rows as dicts. A program may also subclass it for a source of
    `GeneratorDataset`, and pass MindSpore's arguments by keyword.
    """

    children: list["Dataset"]

    def map(
        self,
        operations: Any,
        input_columns: Columns = None,
        output_columns: Columns = None,
        num_parallel_workers: int | None = None,
        *,
        python_multiprocessing: bool = False,
        **kwargs: Any,
    ) -> "Dataset":
        """Pass `input_columns`, by default the first, through one function or several in turn."""
        _refuse_others("map", kwargs)
        inputs = self._checked(input_columns) or self._names[:1]
        outputs = as_names(output_columns) or inputs
        steps = list(operations) if isinstance(operations, list | tuple) else [operations]
        if not all(map(callable, steps)):
            raise TypeError(f"map needs functions or transforms, got {operations!r}")
        earlier = [stage._map for stage in self._stages() if isinstance(stage, MapDataset)]
        row_map = RowMap(steps, inputs, outputs, earlier)
        if not row_map.is_builtin:
            workers = Workers.for_user_code(num_parallel_workers, steps, python_multiprocessing)
        elif (num_parallel_workers or 1) == 1 and any(s._calls_user_code for s in self._stages()):
            # Reading ahead would call the program's code earlier than it expects.
            workers = Workers()
        else:
            workers = Workers.for_builtin(num_parallel_workers)
        return MapDataset(self, row_map, workers)

    def filter(
        self,
        predicate: Callable[..., Any],
        input_columns: Columns = None,
        num_parallel_workers: int | None = None,
    ) -> "Dataset":
        inputs = self._checked(input_columns) or self._names
        workers = Workers.for_user_code(num_parallel_workers, predicate)

        def tested(row: Row, at: int) -> Row | None:
            return row if predicate(*(row[name] for name in inputs)) else None

        kept = Stage(
            self._names,
            lambda run: filter(None, Job(self._rows(run), tested, workers, run)),
            parent=self,
        )
        kept._calls_user_code = True
        return kept

    def flat_map(self, func: Callable[..., "Dataset"]) -> "Dataset":
        """The datasets that `func` makes of each row, joined. It reads every row at once."""
        parts = [func(*row) for row in self.create_tuple_iterator(None, 1, output_numpy=True)]
        if not parts or not all(isinstance(part, Dataset) for part in parts):
            raise TypeError("flat_map needs rows, and a function that returns a Dataset")
        return ConcatDataset(parts)

    def apply(self, apply_func: Callable[["Dataset"], "Dataset"]) -> "Dataset":
        if not isinstance(result := apply_func(self), Dataset):
            raise TypeError(f"apply_func must return a Dataset, got {type(result).__name__}")
        return result

    def shuffle(self, buffer_size: int) -> "Dataset":
        """Draw each row at random from the next `buffer_size`."""
        check_count("buffer_size", buffer_size, 2)

        def rows(run: Run) -> Iterator[Row]:
            yield from shuffled(self._rows(run), buffer_size, run.next_pass(rows))

        return ShuffleDataset(self._names, rows, self.__len__, self)

    def batch(
        self,
        batch_size: BatchSize,
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        *,
        per_batch_map: Callable[..., Any] | None = None,
        input_columns: Columns = None,
        output_columns: Columns = None,
        python_multiprocessing: bool = False,
        **kwargs: Any,
    ) -> "Dataset":
        """Stack every `batch_size` rows along a new first axis.

        `per_batch_map` first gets a list of rows for each of `input_columns`, and a BatchInfo.
        """
        _refuse_others("batch", kwargs)
        if per_batch_map is None:
            if input_columns or output_columns:
                raise ValueError("input_columns and output_columns of batch need a per_batch_map")
            return self.padded_batch(batch_size, drop_remainder, num_parallel_workers)
        inputs = self._checked(input_columns) or self._names
        outputs = as_names(output_columns) or inputs
        others = [name for name in self._names if name not in inputs]

        def collate(group: list[Row], info: BatchInfo) -> Row:
            results = per_batch_map(*([row[name] for row in group] for name in inputs), info)
            made = by_name(outputs, as_tuple(results), "per_batch_map")
            mapped = {name: _batching.as_batch(name, result) for name, result in made.items()}
            return mapped | _batching.padded_stack(others, group, None)

        workers = Workers.for_user_code(num_parallel_workers, per_batch_map, python_multiprocessing)
        names = self._replacing(inputs, outputs)
        return BatchDataset(self, names, batch_size, drop_remainder, collate, workers)

    def padded_batch(
        self,
        batch_size: BatchSize,
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        pad_info: PadInfo | None = None,
    ) -> "Dataset":
        """As `batch`, after padding the columns of `pad_info`, or all of them if it is empty."""
        self._checked(list(pad_info or ()))

        def collate(group: list[Row], info: BatchInfo) -> Row:
            return _batching.padded_stack(self._names, group, pad_info)

        return BatchDataset(self, self._names, batch_size, drop_remainder, collate, Workers())

    def bucket_batch_by_length(
        self,
        column_names: Columns,
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        element_length_function: Callable[..., int] | None = None,
        pad_info: PadInfo | None = None,
        pad_to_bucket_boundary: bool = False,
        drop_remainder: bool = False,
    ) -> "Dataset":
        """Padded batches of rows of similar length. A boundary is the next bucket's least length."""
        inputs, boundaries = self._checked(column_names), list(bucket_boundaries)
        self._checked(list(pad_info or ()))
        if element_length_function is None and len(inputs) != 1:
            raise ValueError("the length of several columns needs an element_length_function")
        if boundaries != sorted(set(boundaries)) or len(bucket_batch_sizes) != len(boundaries) + 1:
            raise ValueError("bucket_boundaries must increase, and be one fewer than the sizes")
        for size in bucket_batch_sizes:
            check_count("a bucket's batch size", size)

        def length_of(row: Row) -> int:
            return int((element_length_function or len)(*(row[name] for name in inputs)))

        def rows(run: Run) -> Iterator[Row]:
            source = self._rows(run.batched(max(bucket_batch_sizes)))
            for at, group in _batching.buckets(
                source, length_of, boundaries, bucket_batch_sizes, drop_remainder
            ):
                if pad_to_bucket_boundary and at == len(boundaries):
                    raise ValueError(
                        f"a row of length {length_of(group[0])} is past the last boundary"
                    )
                longest = boundaries[at] - 1 if pad_to_bucket_boundary else None
                yield _batching.padded_stack(self._names, group, pad_info or {}, longest)

        return Stage(self._names, rows, parent=self)

    def repeat(self, count: int | None = None) -> "Dataset":
        """The rows `count` times, or for ever. An infinite dataset reports the size of one epoch."""
        times = None if count == -1 else count
        if times is not None:
            check_count("count", times)

        def rows(run: Run) -> Iterator[Row]:
            for _ in itertools.count() if times is None else range(times):
                source = iter(self._rows(run))
                if (first := next(source, None)) is None:
                    return
                yield from itertools.chain([first], source)

        repeated = RepeatDataset(self._names, rows, lambda: len(self) * (times or 1), self)
        repeated._repeats = times or -1
        repeated._is_endless |= times is None
        return repeated

    def take(self, count: int = -1) -> "Dataset":
        if count == -1:
            return self
        check_count("count", count)
        taken = Stage(
            self._names,
            lambda run: itertools.islice(self._rows(run), count),
            lambda: count if self._is_endless else min(len(self), count),
            self,
        )
        taken._is_endless = False
        return taken

    def skip(self, count: int) -> "Dataset":
        check_count("count", count, 0)
        return Stage(
            self._names,
            lambda run: itertools.islice(self._rows(run), count, None),
            lambda: max(len(self) - count, 0),
            self,
        )

    def split(self, sizes: Sequence[float], randomize: bool = True) -> tuple["Dataset", ...]:
        """Parts with these numbers or fractions of the rows. No row ever moves to another part."""
        if self.is_sharded() or self._is_endless:
            raise ValueError("cannot split a sharded or endless dataset; split it first")
        seed = fresh_seed() if (given := Run().seed) is None else given
        members = partition(len(self), sizes, seed if randomize else None)
        return tuple(self._parts(members, seed, randomize))

    def _parts(self, members: list[Array], seed: int, randomize: bool) -> Iterator["Dataset"]:
        def rows(positions: Array, run: Run) -> Iterator[Row]:
            is_member = np.isin(np.arange(positions.max() + 1), positions)
            return itertools.compress(self._rows(run.in_fixed_order(seed)), is_member)

        for positions in members:
            part = Stage(self._names, partial(rows, positions), positions.__len__, self)
            yield part.shuffle(SHUFFLE_BUFFER) if randomize or self.is_shuffled() else part

    def project(self, columns: Columns) -> "Dataset":
        names = self._chosen(columns)
        dropped = [name for name in self._names if name not in names]

        def step(row: Row, at: int) -> Row:
            return {name: value for name, value in row.items() if name not in dropped}

        return Stage(
            names, lambda run: applied(step, self._rows(run), Workers(), run), self.__len__, self
        )

    def rename(self, input_columns: Columns, output_columns: Columns) -> "Dataset":
        if len(as_names(input_columns)) != len(as_names(output_columns)):
            raise ValueError(f"cannot rename the columns {input_columns!r} to {output_columns!r}")
        row_map = RowMap([], self._checked(input_columns), as_names(output_columns), [])
        return MapDataset(self, row_map, Workers())

    def concat(self, datasets: "Dataset | Sequence[Dataset]") -> "Dataset":
        return ConcatDataset([self, *([datasets] if isinstance(datasets, Dataset) else datasets)])

    __add__ = concat

    def zip(self, datasets: "Dataset | Sequence[Dataset]") -> "Dataset":
        return ZipDataset([self, *([datasets] if isinstance(datasets, Dataset) else datasets)])

    def build_vocab(
        self,
        columns: Columns,
        freq_range: tuple[int | None, int | None] | None,
        top_k: int | None,
        special_tokens: Sequence[str] | None,
        special_first: bool,
    ) -> Any:
        from msir.dataset.text import Vocab

        return Vocab.from_dataset(self, columns, freq_range, top_k, special_tokens, special_first)


class Stage(Dataset):
    """A dataset whose rows depend on the run: its seed, its epoch and its workers."""

    def __init__(
        self,
        names: Sequence[str],
        rows: Rows,
        count: Callable[[], int] | None = None,
        parent: Dataset | None = None,
    ) -> None:
        super().__init__(names, count=count, parent=parent)
        self._read = rows


class RepeatDataset(Stage):
    """The result of `repeat`."""


class ShuffleDataset(Stage):
    """The result of `shuffle`."""

    def is_shuffled(self) -> bool:
        return True


class MapDataset(Stage):
    """The result of `map`."""

    def __init__(self, source: Dataset, row_map: RowMap, workers: Workers) -> None:
        def rows(run: Run) -> Iterable[Row]:
            step = partial(row_map, run.transform_entropy(row_map))
            return applied(step, source._rows(run), workers, run)

        names = source._replacing(row_map.inputs, row_map.outputs)
        super().__init__(names, rows, source.__len__, source)
        self._map, self._calls_user_code = row_map, not row_map.is_builtin
        self.operations, self.num_parallel_workers = row_map.operations, workers.count or None
        self.input_columns, self.output_columns = row_map.inputs, row_map.outputs


class BatchDataset(Stage):
    """The result of `batch` and `padded_batch`."""

    def __init__(
        self,
        source: Dataset,
        names: list[str],
        batch_size: BatchSize,
        drop_remainder: bool,
        collate: Callable[[list[Row], BatchInfo], Row],
        workers: Workers,
    ) -> None:
        def rows(run: Run) -> Iterable[Row]:
            ahead = run if callable(batch_size) else run.batched(batch_size)
            groups = _batching.groups(source._rows(ahead), batch_size, drop_remainder, run.epoch)
            return Job(
                groups, lambda rows, at: collate(rows, BatchInfo(run.epoch, at)), workers, run
            )

        def count() -> int:
            if callable(batch_size):
                positions = range(len(source))
                return sum(1 for _ in _batching.groups(positions, batch_size, drop_remainder, 0))
            return (len(source) + (0 if drop_remainder else batch_size - 1)) // batch_size

        if not callable(batch_size):
            check_count("batch_size", batch_size)
        super().__init__(names, rows, count, source)
        self._batch_size = self.batch_size = -1 if callable(batch_size) else batch_size
        self._calls_user_code = workers.user_code is not None or callable(batch_size)
        self.drop_remainder = drop_remainder


class ConcatDataset(Stage):
    """The result of `concat`."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        # A long chain of `+` stays flat, so that its depth is not limited by the stack's.
        parts = [
            part
            for dataset in datasets
            for part in (dataset.children if _is_plain_concat(dataset) else [dataset])
        ]
        if any(part._names != parts[0]._names for part in parts):
            raise ValueError("concat needs datasets with the same columns")
        super().__init__(parts[0]._names, self._rows, parent=parts[0])
        self.children = parts
        self._is_endless = any(part._is_endless for part in parts)
        self._sampler: DistributedSampler | RandomSampler | None = None
        self._unseeded_passes = itertools.count()

    def use_sampler(self, sampler: DistributedSampler | RandomSampler) -> None:
        """Deal the rows out to shards, without repeating any, or shuffle all of them."""
        _joining.check_sampler(sampler)
        self._sampler, self.dataset_size = sampler, None

    def is_shuffled(self) -> bool:
        return isinstance(self._sampler, RandomSampler) or super().is_shuffled()

    def is_sharded(self) -> bool:
        return isinstance(self._sampler, DistributedSampler) or super().is_sharded()

    def _counted(self) -> int:
        return len(range(sum(map(len, self.children)))[_joining.shard(self._sampler)])

    def _rows(self, run: Run) -> Iterable[Row]:
        if isinstance(self._sampler, DistributedSampler) and run.seed is None:
            # Shards must agree on an order, with or without a seed.
            run = run.in_fixed_order(next(self._unseeded_passes))
        if isinstance(self._sampler, RandomSampler):
            return _joining.interleaved(self.children, run, run.next_pass(self))
        rows = (row for part in self.children for row in part._rows(run))
        shard = _joining.shard(self._sampler)
        return itertools.islice(rows, shard.start, None, shard.step)


def _is_plain_concat(dataset: Dataset) -> bool:
    return isinstance(dataset, ConcatDataset) and dataset._sampler is None


class ZipDataset(Stage):
    """The result of `zip`, which is as long as the shortest dataset."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        if not datasets or not all(isinstance(part, Dataset) for part in datasets):
            raise TypeError("zip needs a tuple of datasets")
        finite = [part for part in datasets if not part._is_endless]
        names = [name for part in datasets for name in part._names]
        rows = partial(_joining.zipped, datasets)
        super().__init__(names, rows, lambda: min(map(len, finite or datasets)), datasets[0])
        self.children, self._is_endless = list(datasets), not finite


def zip(datasets: Sequence[Dataset]) -> Dataset:
    """The columns of all the datasets, side by side."""
    return ZipDataset(datasets)
