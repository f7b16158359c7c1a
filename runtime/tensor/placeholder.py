"""Tensors without elements, which declare the shapes that a compiled function will be given."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import UNKNOWN_EXTENT, DType, Spec
from msir.runtime.execution.memory import new_version
from msir.runtime.tensor.storage import Storage

_UNKNOWN_RANK = -2


class SymbolicAxis(NamedTuple):
    """An extent of an argument that is `divisor * symbol + remainder`, within these limits."""

    least: int = 0
    greatest: int | None = None
    divisor: int = 1
    remainder: int = 0
    group: Hashable = None
    """Axes of one group, unless that is None, are equal."""
    hint: int | None = None
    """The size to compile for, in place of the argument's."""

    def admits(self, size: int) -> bool:
        is_in_range = self.least <= size <= (size if self.greatest is None else self.greatest)
        return is_in_range and size % self.divisor == self.remainder

    def __str__(self) -> str:
        limits = [f"at least {self.least}"] * (self.least > 0)
        limits += [f"at most {self.greatest}"] * (self.greatest is not None)
        rest = f" plus {self.remainder}" if self.remainder else ""
        limits += [f"a multiple of {self.divisor}{rest}"] * (self.divisor > 1)
        return " and ".join(limits) or "any size"


@dataclass(frozen=True, eq=False, init=False)
class Symbol:
    """A dynamic axis of a placeholder, whose size is `divisor * n + remainder` for some n > 0.

    `max` counts only if it is above `min`. All axes that share a `unique` Symbol are equal.
    """

    max: int
    min: int
    divisor: int
    remainder: int
    unique: bool

    def __init__(
        self, max: int = 0, min: int = 1, divisor: int = 1, remainder: int = 0, unique: bool = False
    ) -> None:
        numbers = {"max": max, "min": min, "divisor": divisor, "remainder": remainder}
        for name, value in numbers.items():
            if not isinstance(value, int):
                raise TypeError(f"Symbol needs an int for '{name}', got {value!r}")
        if not isinstance(unique, bool):
            raise TypeError(f"Symbol needs a bool for 'unique', got {unique!r}")
        if min < 1 or divisor < 1:
            raise ValueError(f"Symbol needs a positive min and divisor, got {min} and {divisor}")
        if not 0 <= remainder < divisor:
            raise ValueError(f"Symbol needs a remainder from 0 to {divisor - 1}, got {remainder}")
        vars(self).update(numbers, unique=unique)

    def _axis(self) -> SymbolicAxis:
        return SymbolicAxis(
            max(self.min, self.divisor + self.remainder),
            self.max if self.max > self.min else None,
            self.divisor,
            self.remainder,
            self if self.unique else None,
        )


Axes = tuple[int | SymbolicAxis, ...]


class Placeholder(Storage):
    """`axes` is None for an unknown rank. Its shape has -1 for a dynamic axis, or is (-2,)."""

    __slots__ = ("axes",)

    def __init__(self, axes: Axes | None, dtype: DType) -> None:
        shape = [n if isinstance(n, int) else UNKNOWN_EXTENT for n in axes or ()]
        spec = Spec((_UNKNOWN_RANK,) if axes is None else tuple(shape), dtype)
        self._start(spec, None, None, new_version())
        del self._contents
        self.axes = axes

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise no_elements(self.spec) if name == "_contents" else AttributeError(name)

    def copy(self) -> Storage:
        return Placeholder(self.axes, self.spec.dtype)


def no_elements(spec: Spec) -> ValueError:
    return refusal(
        ValueError(f"{spec} only declares a shape, and has no elements"),
        "give it to set_inputs, enable_dynamic, compile or lower, and compute with real Tensors",
    )


def placeholder(shape: Any, dtype: DType | None, init: Any) -> Placeholder | None:
    """What `Tensor(shape=shape, dtype=dtype)` holds, if that declares a dynamic shape."""
    if shape is None or (isinstance(shape, tuple | list) and [*shape] == [_UNKNOWN_RANK]):
        return Placeholder(None, dtype) if isinstance(dtype, DType) and init is None else None
    axes = tuple(map(_axis, shape)) if isinstance(shape, tuple | list) else ()
    if not any(isinstance(axis, SymbolicAxis) for axis in axes):
        return None
    if not isinstance(dtype, DType) or init is not None:
        raise ValueError("a Tensor with a dynamic shape needs a dtype, and takes no initializer")
    if not all(isinstance(n, SymbolicAxis) or (isinstance(n, int) and n >= 0) for n in axes):
        raise ValueError(f"a dynamic shape holds sizes, None and Symbols, got {shape}")
    return Placeholder(axes, dtype)


def _axis(entry: Any) -> Any:
    if isinstance(entry, Symbol):
        return entry._axis()
    is_dynamic = entry is None or (type(entry) is int and entry == UNKNOWN_EXTENT)
    return SymbolicAxis() if is_dynamic else entry
