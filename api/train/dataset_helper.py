"""Feeding a dataset to a network. Data is in the host's memory, so sinking only groups steps."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from msir import nn
from msir.common import JitConfig, Tensor, jit
from msir.dataset import Dataset
from msir.nn import _checks
from msir.runtime.settings import GRAPH_MODE, settings

__all__ = ["DatasetHelper", "connect_network_with_dataset", "data_sink"]

Batches = Iterator[list[Tensor]]


def batches_of(dataset: Any) -> Batches:
    """One pass over a Dataset, or over anything else that yields tuples of arrays."""
    count = 0
    for batch in dataset:
        count += 1
        columns = batch if isinstance(batch, tuple | list) else [batch]
        yield [column if isinstance(column, Tensor) else Tensor(column) for column in columns]
    if not count:
        raise ValueError("the dataset has no batches")
    if hasattr(dataset, "reset"):
        dataset.reset()


def epochs_of(dataset: Any, length: int | None) -> Iterator[Batches]:
    """The batches of each epoch: one pass, or the next `length` batches of repeated passes."""
    # With a seed, every new iterator starts with the same order, so all epochs share one.
    source = dataset.create_tuple_iterator() if isinstance(dataset, Dataset) else dataset
    passes = map(batches_of, itertools.repeat(source))
    if length is None:
        return passes
    endless = itertools.chain.from_iterable(passes)
    return (itertools.islice(endless, length) for _ in itertools.count())


def length_of(dataset: Any) -> int:
    return int(dataset.get_dataset_size()) if hasattr(dataset, "get_dataset_size") else len(dataset)


class DatasetHelper:
    """Each iteration over it is one epoch: a pass, or in sink mode the next `sink_size` batches."""

    def __init__(
        self, dataset: Any, dataset_sink_mode: bool = True, sink_size: int = -1, epoch_num: int = 1
    ) -> None:
        if sink_size != -1:
            _checks.sizes(sink_size=sink_size)
        self.dataset = dataset
        self._length = sink_size if dataset_sink_mode and sink_size > 0 else None
        self._epochs = epochs_of(dataset, self._length)

    def __iter__(self) -> Batches:
        return next(self._epochs)

    def sink_size(self) -> int:
        return self._length or length_of(self.dataset)

    def types_shapes(self) -> tuple[list[Any], list[Any]]:
        batch = next(batches_of(self.dataset))
        return [column.dtype for column in batch], [column.shape for column in batch]

    def stop_send(self) -> None:
        """There is no device queue to stop, to resume or to release."""

    continue_send = release = stop_send


def connect_network_with_dataset(network: nn.Cell, dataset_helper: DatasetHelper) -> nn.Cell:
    """The helper yields the batches themselves, so `network(*batch)` needs no connection."""
    return network


def data_sink(
    fn: Callable[..., Any],
    dataset: Any,
    sink_size: int = 1,
    jit_config: JitConfig | None = None,
    input_signature: Any = None,
) -> Callable[[], Any]:
    """A function that runs `fn` on the next `sink_size` batches, and gives its last result.

    `fn` is compiled in graph mode, or if there is a `jit_config`.
    """
    _checks.sizes(sink_size=sink_size)
    is_compiled = jit_config is not None or settings.mode == GRAPH_MODE
    step = jit(fn, jit_config=jit_config, input_signature=input_signature) if is_compiled else fn
    groups = epochs_of(dataset, sink_size)

    def run() -> Any:
        for batch in next(groups):
            result = step(*batch)
        return result

    return run
