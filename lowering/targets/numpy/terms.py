"""Python source for arrays whose axes are loop variables."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from math import isfinite
from typing import NamedTuple

from xdsl.ir import SSAValue

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType
from msir.dialects.loop import Linear, extent_of, likely_points

Axes = tuple[SSAValue, ...]


class Life(IntEnum):
    """For how long an expression keeps its value."""

    BLOCK = 0
    KERNEL = 1
    WEIGHTS = 2


class Term(NamedTuple):
    text: str
    axes: Axes = ()
    infix: bool = False
    call: str | None = None
    """The same as a call of a ufunc, up to where its `out` would stand."""
    is_fresh: bool = False
    """Whether nothing else holds the array's memory."""
    life: Life = Life.BLOCK
    offset: Linear | None = None
    """For a view of a buffer, where each point lies in it."""

    @property
    def atom(self) -> str:
        return f"({self.text})" if self.infix else self.text

    @property
    def size(self) -> int:
        return likely_points(self.axes)

    def into(self, out: str) -> str:
        return f"{self.call}{out})"

    def transposed(self, order: Sequence[SSAValue]) -> "Term":
        perm = tuple(map(self.axes.index, order))
        if perm == tuple(sorted(perm)):
            return self
        if perm != (1, 0):
            text = f"{self.atom}.transpose{perm}"
        else:
            text = self.text[:-2] if self.atom.endswith(".T") else f"{self.atom}.T"
        return self._replace(text=text, axes=tuple(order), infix=False, call=None)

    def aligned(self, axes: Axes) -> str:
        """Source that broadcasts over `axes`, which hold its own in the same order."""
        if not self.axes:
            return self.atom
        later = axes[axes.index(self.axes[0]) :]
        return subscript(self.atom, [":" if axis in self.axes else "None" for axis in later])

    def walks_as_one(self, axes: Sequence[SSAValue]) -> bool:
        """Whether this is a view in which `axes` can be merged without a copy."""
        at = self.offset
        return at is not None and all(
            at[outer] == at[inner] * extent_of(inner) for outer, inner in zip(axes, axes[1:])
        )


def dtype_text(dtype: DType) -> str:
    return "ml_dtypes.bfloat16" if dtype is t.BF16 else f"np.{dtype.numpy.name}"


def number_text(value: float) -> str:
    return str(value) if isfinite(value) else f"float({str(value)!r})"


def subscript(text: str, parts: Sequence[str]) -> str:
    kept = list(parts)
    while kept and kept[-1] == ":":
        kept.pop()
    return f"{text}[{', '.join(kept)}]" if kept else text


def tuple_text(items: Iterable[object]) -> str:
    texts = list(map(str, items))
    return f"({', '.join(texts)}{',' * (len(texts) == 1)})"


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines] or ["    pass"]
