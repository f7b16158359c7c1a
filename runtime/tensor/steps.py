"""How a view derives from its base: a path of steps, each of which can be read and written back.

A step works on Tensors through operators, which serves graphs and the tape, and on NumPy arrays
as a NumPy view, which serves reads and writes in place.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Array, Shape, Spec
from msir.dialects.ge.selection import Run, Selection
from msir.dialects.symbolic import expects_equal, identical, is_static, same_shape
from msir.runtime.tensor import dispatch
from msir.runtime.tensor.core import Tensor


class Step(ABC):
    @property
    def operands(self) -> Sequence[Tensor]:
        """The run-time indices that the step needs."""
        return ()

    @abstractmethod
    def read(self, whole: Tensor) -> Tensor:
        """The part, as a value of its own."""

    @abstractmethod
    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        """`whole`, with `part` in the place of what `read` gives."""

    @abstractmethod
    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape] | None:
        """The shape and the strides of the part, or None if it cannot be a view."""

    def of_array(self, array: Array) -> Array:
        return array

    def after(self, earlier: Step) -> Step | None:
        """One step that does the work of `earlier` and then of this, if there is one."""
        return None


def _inferred(operator: type[ge.Operator], x: Spec, argument: Any) -> Shape:
    return ge.Node.of(operator, (x, argument), {}).infer()[0].shape


def row_major(shape: Shape) -> Shape:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def is_row_major(shape: Shape, strides: Shape) -> bool:
    dense = row_major(shape)
    is_empty = any(identical(n, 0) for n in shape)
    return is_empty or all(
        identical(a, b) or n == 1 or a == b for n, a, b in zip(shape, strides, dense)
    )


def inverse(perm: Sequence[int]) -> Shape:
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


@dataclass(frozen=True)
class Reshape(Step):
    shape: Shape

    def read(self, whole: Tensor) -> Tensor:
        if same_shape(self.shape, whole.shape):
            return whole.copy()
        return dispatch.apply(ge.Reshape, whole, self.shape)

    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        return Reshape(whole.shape).read(part)

    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape] | None:
        if same_shape(self.shape, whole.shape):
            return whole.shape, strides
        shape = _inferred(ge.Reshape, whole, self.shape)
        if identical(whole.size, 0) or (
            not is_static(shape) and is_row_major(whole.shape, strides)
        ):
            return shape, row_major(shape)
        # Each new axis is cut from a run of old axes that one stride can walk.
        old = [(n, stride) for n, stride in zip(whole.shape, strides) if not identical(n, 1)]
        found, run, step = [], 1, 1
        for extent in reversed(shape):
            while old and not expects_equal(run % extent, 0):
                n, stride = old.pop()
                if identical(run, 1):
                    step = stride
                elif stride != step * run:
                    return None
                run *= n
            found.append(step)
            run, step = run // extent, step * extent
        return shape, tuple(reversed(found))

    def of_array(self, array: Array) -> Array:
        return array.reshape(self.shape)

    def after(self, earlier: Step) -> Step | None:
        return self if isinstance(earlier, Reshape) else None


@dataclass(frozen=True)
class Permute(Step):
    perm: Shape

    def read(self, whole: Tensor) -> Tensor:
        if self.perm == tuple(range(whole.ndim)):
            return whole.copy()
        return dispatch.apply(ge.Transpose, whole, self.perm)

    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        return Permute(inverse([axis % whole.ndim for axis in self.perm])).read(part)

    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape]:
        return _inferred(ge.Transpose, whole, self.perm), tuple(strides[at] for at in self.perm)

    def of_array(self, array: Array) -> Array:
        return array.transpose(self.perm)

    def after(self, earlier: Step) -> Step | None:
        if not isinstance(earlier, Permute):
            return None
        return Permute(tuple(earlier.perm[axis] for axis in self.perm))


@dataclass(frozen=True)
class Select(Step):
    selection: Selection

    def read(self, whole: Tensor) -> Tensor:
        runs = self.selection.runs
        if all(map(Run.is_whole, runs, whole.shape)):
            return Reshape(self.selection.shape).read(whole)
        parts = [*map(_as_slice, runs, whole.shape)]
        sliced = dispatch.apply(
            ge.StridedSlice,
            whole,
            tuple(0 if part.start is None else part.start for part in parts),
            tuple(0 if part.stop is None else part.stop for part in parts),
            tuple(part.step or 1 for part in parts),
            begin_mask=sum(1 << axis for axis, part in enumerate(parts) if part.start is None),
            end_mask=sum(1 << axis for axis, part in enumerate(parts) if part.stop is None),
        )
        return Reshape(self.selection.shape).read(sliced)

    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        runs = self.selection.runs
        return dispatch.apply(
            ge.SliceUpdate,
            whole,
            Reshape(self.selection.extents).read(part),
            begin=[run.start for run in runs],
            strides=[run.step for run in runs],
        )

    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape] | None:
        runs, shape = self.selection
        # MindSpore has no negative strides.
        if any(run.step < 0 for run in runs):
            return None
        kept = (by * run.step for run, by in zip(runs, strides) if not identical(run.length, 1))
        return shape, tuple(1 if identical(n, 1) else next(kept) for n in shape)

    def of_array(self, array: Array) -> Array:
        part: Array = array[self._key]
        return part.reshape(self.selection.shape)

    @cached_property
    def _key(self) -> Any:
        # The `...` keeps an array of rank 0 from becoming a scalar.
        return *self.selection.slices, ...

    def after(self, earlier: Step) -> Step | None:
        first = earlier.selection if isinstance(earlier, Select) else None
        if first is None or not same_shape(first.shape, first.extents):
            return None
        runs = map(Run.within, self.selection.runs, first.runs)
        return Select(Selection(tuple(runs), self.selection.shape))


def _as_slice(run: Run, extent: int) -> slice:
    """A slice that selects `run` again, with no guard beyond those that made it."""
    if is_static((*run, extent)):
        return run.as_slice()
    is_forward, stop = run.step > 0, run.last + (1 if run.step > 0 else -1)
    start = None if identical(run.start, 0 if is_forward else extent - 1) else run.start
    if identical(Run.of(slice(start, None, run.step), extent).length, run.length):
        return slice(start, None, run.step)
    if abs(run.step) > 1 and run.length == 0:
        return slice(0, 0)
    return slice(start, stop if is_forward or stop >= 0 else None, run.step)


@dataclass(frozen=True)
class Diagonal(Step):
    """The main diagonal of the last two axes, which are equally long."""

    def read(self, whole: Tensor) -> Tensor:
        cells, diagonal = self._laid_out(whole)
        return diagonal.read(cells)

    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        cells, diagonal = self._laid_out(whole)
        *batch, n, _ = whole.shape
        flat = Reshape((*batch, prod(cells.shape[len(batch) :]))).read(diagonal.write(cells, part))
        unpadded = Select(Selection.of([..., slice(n * n)], flat.shape))
        return Reshape(whole.shape).read(unpadded.read(flat))

    def _laid_out(self, whole: Tensor) -> tuple[Tensor, Select]:
        """The cells in a shape in which a basic index selects the diagonal."""
        *batch, n, _ = whole.shape
        flat = Reshape((*batch, n * n)).read(whole)
        if is_static((n,)):
            return flat, Select(Selection.of([..., slice(None, None, n + 1)], flat.shape))
        # The step of a slice must be a constant, so the diagonal becomes a column.
        longer = dispatch.apply(ge.Pad, flat, (*[(0, 0)] * len(batch), (0, n)))
        rows = Reshape((*batch, n, n + 1)).read(longer)
        return rows, Select(Selection.of([..., 0], rows.shape))

    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape]:
        return whole.shape[:-1], (*strides[:-2], sum(strides[-2:]))

    def of_array(self, array: Array) -> Array:
        diagonal: Array = np.einsum("...ii->...i", array)
        return diagonal


@dataclass(frozen=True)
class Broadcast(Step):
    shape: Shape

    def read(self, whole: Tensor) -> Tensor:
        return dispatch.apply(ge.BroadcastTo, whole, self.shape)

    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        if part.size == whole.size:
            return Reshape(whole.shape).read(part)
        raise refusal(
            RuntimeError(
                "a write to a broadcast view has no gradient, since its elements share memory"
            ),
            "write to a copy() of the view",
        )

    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape]:
        return _inferred(ge.BroadcastTo, whole, self.shape), self._strides(whole.shape, strides)

    def _strides(self, shape: Shape, strides: Shape) -> Shape:
        kept = (0 if identical(n, 1) else stride for n, stride in zip(shape, strides))
        return *[0] * (len(self.shape) - len(shape)), *kept

    def of_array(self, array: Array) -> Array:
        # Unlike `broadcast_to`, this stays writable. It knows only NumPy's own dtypes.
        raw = array.view(f"V{array.itemsize}")
        repeated = as_strided(raw, self.shape, self._strides(array.shape, array.strides))
        return repeated.view(array.dtype)


@dataclass(frozen=True)
class Alias(Step):
    """All the elements, as they are."""

    def read(self, whole: Tensor) -> Tensor:
        return whole.copy()

    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        return part

    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape] | None:
        return whole.shape, strides

    def after(self, earlier: Step) -> Step | None:
        return earlier


class Contiguous(Alias):
    """An alias of a row-major Tensor, and a copy of any other."""

    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape] | None:
        return (whole.shape, strides) if is_row_major(whole.shape, strides) else None


class Detach(Alias):
    """An alias through which no gradient flows."""

    def read(self, whole: Tensor) -> Tensor:
        return dispatch.apply(ge.StopGradient, whole)

    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        """Differentiation does not see the write, so the base stays the same variable."""
        return dispatch.apply(ge.StraightThrough, part, whole)

    def after(self, earlier: Step) -> Step | None:
        return self if isinstance(earlier, Alias) else None


class Path(NamedTuple):
    """The steps from a base to a view, and the view's type and strides if the base is row-major."""

    steps: tuple[Step, ...]
    spec: Spec
    strides: Shape

    @classmethod
    def to_whole(cls, spec: Spec) -> Path:
        return cls((), spec, row_major(spec.shape))

    def then(self, step: Step) -> Path | None:
        """None if the result cannot be a view. Steps merge, so `x = x[1:]` keeps a short path."""
        layout = step.layout(self.spec, self.strides)
        if layout is None:
            return None
        merged = step.after(self.steps[-1]) if self.steps else None
        steps = (*self.steps, step) if merged is None else (*self.steps[:-1], merged)
        return Path(steps, Spec(layout[0], self.spec.dtype), layout[1])

    def read(self, base: Tensor) -> Tensor:
        for step in self.steps:
            base = step.read(base)
        return base

    def write(self, base: Tensor, part: Tensor) -> Tensor:
        wholes = [base]
        for step in self.steps[:-1]:
            wholes.append(step.read(wholes[-1]))
        for step, whole in zip(reversed(self.steps), reversed(wholes)):
            part = step.write(whole, part)
        return part

    def of_array(self, array: Array) -> Array:
        for step in self.steps:
            array = step.of_array(array)
        return array
