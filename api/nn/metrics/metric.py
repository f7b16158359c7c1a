"""The base class of metrics."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import Any, Self

import numpy as np

from msir.dialects.dtypes import Array
from msir.runtime.tensor import Tensor

__all__ = ["Metric", "rearrange_inputs"]


class Metric(ABC):
    """A subclass forgets in `clear`, takes a batch in `update`, and gives its figure in `eval`."""

    indexes: list[int] | None = None

    def set_indexes(self, indexes: list[int]) -> Self:
        """Choose which of the values given to `update` it takes, and in what order."""
        if not isinstance(indexes, list) or not all(isinstance(index, int) for index in indexes):
            raise ValueError(f"indexes must be a list of ints, got {indexes!r}")
        self.indexes = indexes
        return self

    def _convert_data(self, data: Any) -> Array:
        if not isinstance(data, Tensor | list | np.ndarray):
            raise TypeError(f"a metric takes Tensors, lists and arrays, got {type(data).__name__}")
        return data.asnumpy() if isinstance(data, Tensor) else np.asarray(data)

    def __call__(self, *inputs: Any) -> Any:
        self.clear()
        self.update(*inputs)
        return self.eval()

    @abstractmethod
    def clear(self) -> None: ...

    @abstractmethod
    def update(self, *inputs: Any) -> None: ...

    @abstractmethod
    def eval(self) -> Any: ...


def rearrange_inputs(func: Callable[..., Any]) -> Callable[..., Any]:
    """Make an `update` method follow `set_indexes`."""

    @wraps(func)
    def update(self: Metric, *inputs: Any) -> Any:
        chosen = inputs if self.indexes is None else [inputs[at] for at in self.indexes]
        return func(self, *chosen)

    return update


class _Totals(Metric):
    """A metric that depends on sums over the batches, the last of which counts samples."""

    _arity = 2

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._totals: tuple[Any, ...] = ()

    def _terms(self, *arrays: Array) -> tuple[Any, ...]:
        raise NotImplementedError

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        if len(inputs) != self._arity:
            raise ValueError(
                f"{type(self).__name__} takes {self._arity} input(s), got {len(inputs)}"
            )
        terms = self._terms(*map(self._convert_data, inputs))
        self._totals = tuple(map(operator.add, self._totals, terms)) if self._totals else terms

    def _sums(self) -> tuple[Any, ...]:
        if not self._totals or not self._totals[-1]:
            raise RuntimeError(f"{type(self).__name__} has seen no samples; call update first")
        return self._totals

    def eval(self) -> Any:
        total, count = self._sums()
        return float(total / count)
