"""Functions for `Dataset.map` on any column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from msir.dialects.diagnostics import unknown_name
from msir.dialects.dtypes import Array
from msir.runtime.functions.promotion import as_dtype

__all__ = ["Compose", "TypeCast"]


@dataclass
class Compose:
    transforms: Sequence[Callable[..., Any]]

    def __call__(self, *values: Any) -> Any:
        for transform in self.transforms:
            result = transform(*values)
            values = result if isinstance(result, tuple) else (result,)
        return values[0] if len(values) == 1 else values


@dataclass
class TypeCast:
    data_type: Any

    def __call__(self, data: Any) -> Array:
        return np.asarray(data).astype(as_dtype(self.data_type).numpy)


def __getattr__(name: str) -> NoReturn:
    raise unknown_name(__name__, name, __all__)
